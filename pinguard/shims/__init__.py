"""Guarding a build that knows nothing of pinguard, by standing in for its compiler."""
