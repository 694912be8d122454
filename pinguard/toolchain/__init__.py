"""Looking at the machine: where each pinned dependency is, and what it is."""
