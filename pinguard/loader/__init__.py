"""The dynamic loader: what a binary needs, where that would be found, and what is mapped."""
