"""CMake's own cache, CMakeCache.txt: which entries a move makes stale, and which are the user's to keep."""
