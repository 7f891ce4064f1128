"""What can be measured: statements, callables, coroutines and C functions."""
