"""TC_BENCH blocks, each measured in processes of its own, one for each layout of its code."""
