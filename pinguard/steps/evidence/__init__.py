"""Judging what a step read and wrote. audit.py collects the findings, and each other module has one sort of fact."""
