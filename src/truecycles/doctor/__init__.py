"""What `truecycles doctor` finds out about a machine."""
