"""The life of a pin in its repository: init, check, bump and export."""
