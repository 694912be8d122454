"""Reading compiler command lines and dependency files. Imports nothing slow: every compile comes here."""

# What a pin's programs are: a compiler of device code, or a generator of source
COMPILER, GENERATOR = "compiler", "generator"
