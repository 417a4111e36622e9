"""The sandbox in which commands run when nobody approved them."""
