"""What may run: modes and rules."""
