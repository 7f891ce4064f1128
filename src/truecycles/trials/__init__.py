"""One set of workers, measured against each other."""
