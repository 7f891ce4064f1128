"""How a parent and its worker processes talk."""
