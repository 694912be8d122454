"""The Python side of the CMake package. docs/architecture.md shows how the parts meet."""
