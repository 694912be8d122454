"""pins.toml with its kinds of pin and its rules, and the toolchain on this machine that the pins stand for."""
