"""Benchmarks that pytest collects: its fixtures' own, and asv's."""
