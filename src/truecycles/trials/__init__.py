"""The engine: how rivals take turns, how plain loops check that, and how often it is repeated."""
