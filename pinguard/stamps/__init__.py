"""Stamps, and the files that carry them."""
