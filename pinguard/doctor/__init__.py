"""What `pinguard doctor` finds out about a machine."""
