"""From pins, observations and stamps to findings.

chips.py, installed.py and stamped.py decide. They are pure: every fact comes in as an argument. The other modules
gather those facts, beginning with checker.py, and scope.py applies the waivers.
"""
