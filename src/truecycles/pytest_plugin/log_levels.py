"""Tells the root logger's level that pytest's settings impose from the same one that a test sets."""

import logging

import pytest


class ImposedLevel(int):
    otherwise: int
    """The root logger's own."""


def mark_imposed_levels(config: pytest.Config) -> None:
    plugin = config.pluginmanager.get_plugin("logging-plugin")
    for name in "log_level", "log_cli_level", "log_file_level":
        if (level := getattr(plugin, name, None)) is not None:
            setattr(plugin, name, marked := ImposedLevel(level))
            marked.otherwise = getattr(logging.root.level, "otherwise", logging.root.level)
