"""Files of TC_BENCH blocks."""
