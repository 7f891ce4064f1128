"""Scripts that are written for pyperf's `Runner`."""
