"""The Python side of the CMake package in hooks/.

A configure enters at __main__.py, and a build at entry.py. docs/contributors/architecture.md follows both.
"""
