"""The Python side of the CMake package in hooks/. docs/architecture.md follows a compile and a move through it.

    configuring/   answers CMake while it configures
    cache/         drops the entries of CMake's cache that a move has made stale
    building/      what the build rules run: the probe, and the launcher of each step

The modules beside them are shared. folder.py names the files through which a configure speaks to the builds after it.
"""
