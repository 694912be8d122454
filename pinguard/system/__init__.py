"""What saved scripts look for by its path. They outlive an upgrade, so nothing here may move."""
