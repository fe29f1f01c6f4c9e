"""The commands. They parse arguments and print; the work is done elsewhere."""
