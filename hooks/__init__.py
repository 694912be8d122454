"""The CMake package. A Python package only so that the cmake.prefix entry point can name it."""
