"""The tick rate and the core clock."""
