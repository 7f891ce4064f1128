"""What follows the timing: memory, profiles and simulated counts."""
