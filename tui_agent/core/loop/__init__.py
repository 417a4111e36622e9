"""The agent loop and its parts."""
