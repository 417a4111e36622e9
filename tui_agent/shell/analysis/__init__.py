"""Reading a command line, to tell which permissions it requires."""
