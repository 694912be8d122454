"""What every other layer uses: immutable values, the disk, saved state, processes and git."""
