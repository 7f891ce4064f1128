"""Passes apart from the timing, which say where a cost comes from."""
