"""The sampler, its instrument, and the way from readings to a Result."""
