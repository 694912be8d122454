"""Reading compiler command lines and dependency files. Imports nothing slow: every compile comes here."""
