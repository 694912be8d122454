"""What a CMake build does about files that no tool lists. All of it needs `sources` in pins.toml.

A build folder holds more than objects: cached defaults, the results of globs, and the outputs of plain custom commands.
Nothing says which file went into which of these. So when a file that counts has changed, the build *starts over*: it
configures without them, and makes them again.
"""
