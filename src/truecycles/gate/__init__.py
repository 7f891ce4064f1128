"""The regression gate: two trees, and pairs of worker processes that take turns on one CPU."""
