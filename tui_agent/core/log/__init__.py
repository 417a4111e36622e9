"""A conversation's event log, and what is folded from it."""
