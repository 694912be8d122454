"""The project's own files: which they are, which of them count for a step, and whether they have changed since.

A tool lists the files that it read. It does not list the Makefile that gave it its flags, or the file that a glob would
find tomorrow. So a stamp also holds *facts* about files that no tool listed. untraced.py decides which facts a step
gets, and changes.py tells whether they still hold.
"""
