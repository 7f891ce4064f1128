"""Every warning: why a figure may not mean what it seems to."""
