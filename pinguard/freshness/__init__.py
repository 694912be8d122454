"""Whether an output is still what its step would make: its record, `check`, and the project's own files."""
