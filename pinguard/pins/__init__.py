"""pins.toml: reading it, and resolving it for a target."""
