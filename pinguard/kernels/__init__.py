"""The kernel cache: a second store for a step's record, which keeps many variants and serves many checkouts."""
