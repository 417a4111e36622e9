"""`Agent`, the one door to everything below, and the parts that it is made of."""
