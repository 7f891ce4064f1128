"""Whole measurements: bench, compare, sweep, worker processes and programs."""
