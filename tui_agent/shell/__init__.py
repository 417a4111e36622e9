"""Shell commands: reading a line, running it, and the sandbox."""
