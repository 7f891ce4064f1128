"""Benchmarks that are processes of their own: commands, imports and Google Benchmark's executables."""
