"""Whole programs, for `truecycles run`."""
