"""Files, processes and git: the edges of the program."""
