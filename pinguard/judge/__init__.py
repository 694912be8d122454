"""From pins, observations and stamps to findings. Pure: every fact comes in as an argument."""
