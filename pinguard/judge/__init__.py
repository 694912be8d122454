"""From pins, observations and stamps to findings.

chips.py, installed.py, stamped.py and stamped_sources.py decide. They are pure: every fact comes in as an argument. The
other modules gather those facts, beginning with checker.py, and scope.py applies the waivers.
"""
