"""The user's files and programs: paths, text, diffs, search and child processes."""
