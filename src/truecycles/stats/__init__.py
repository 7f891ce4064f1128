"""Intervals, ratios, verdicts and fits. Nothing here reads a clock."""
