"""Build steps: checking what goes in, running the command, and stamping what comes out."""
