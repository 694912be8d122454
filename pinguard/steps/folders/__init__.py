"""A command that works in folders, as a script that builds an operator package does: its output, inputs and scratch."""
