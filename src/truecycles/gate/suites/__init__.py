"""The kinds of benchmark that the gate runs. Each fills in `base.BenchmarkSuite`."""
