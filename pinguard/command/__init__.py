"""Reading compiler command lines and dependency files. Imports nothing slow: every compile comes here."""

# The roles that a pin's programs can have: a compiler of device code, or a generator of source code
COMPILER, GENERATOR = "compiler", "generator"
