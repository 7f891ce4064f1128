"""Python workers: processes that each hold one target, and take the turns that they are told to."""
