"""Stamps, the files that carry them, and what the dynamic loader does with those files."""
