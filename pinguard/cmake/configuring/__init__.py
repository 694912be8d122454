"""Answering CMake: init.py before project(), and finish.py when every target is known."""
