"""Turning pins, observations and stamps into findings. One judge serves the build, the load and the CLI."""
