"""Hardware and software events: their names, groups and routes."""
