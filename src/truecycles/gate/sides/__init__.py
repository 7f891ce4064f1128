"""A revision in an environment: git, trees, installs, and the proof of what ran."""
