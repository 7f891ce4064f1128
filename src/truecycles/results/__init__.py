"""Records and the saved format."""
