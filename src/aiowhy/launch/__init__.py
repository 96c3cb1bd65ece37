"""Starting the user's program with the probe in it, and watching over it."""
