"""Running one command of a build so that its output gets a true stamp. Begin with step.py."""
