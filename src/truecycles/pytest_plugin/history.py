"""Runs kept in pytest-benchmark's storage folder, and the limits that `--benchmark-compare-fail` sets."""

import platform
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from truecycles.errors import InputError
from truecycles.pytest_plugin.flags import Limit
from truecycles.report.export.harnesses import pytest_stats
from truecycles.results.storage import load
from truecycles.stats.contrast import Contrast, SavedRun
from truecycles.text import short_name
from truecycles.units import format_seconds

SUFFIX = ".truecycles"
"""A run is two files: this one holds the whole record, and the .json one is for pytest-benchmark's tools."""


class History:
    def __init__(self, storage: Path) -> None:
        python = f"{platform.python_implementation()}-{sys.version_info.major}.{sys.version_info.minor}"
        self._storage = storage
        self.folder = storage / f"{platform.system()}-{python}-{64 if sys.maxsize > 2**32 else 32}bit"

    def next_path(self, name: str) -> Path:
        numbers = [_number(path) for path in self._runs(self.folder, "")]
        return self.folder / f"{max(numbers, default=0) + 1:04}_{name}{SUFFIX}"

    def find(self, wanted: str) -> SavedRun | None:
        """By file, by the start of its name (after another machine's folder, if need be), or the latest."""
        folder, _, start = wanted.rpartition("/")
        if Path(wanted).is_file():
            found = [Path(wanted)]
        else:
            found = self._runs(self._storage / folder if folder else self.folder, start)
        if not found:
            return None
        path = max(found, key=_number)
        if (whole := path.with_suffix(SUFFIX)).exists():
            return SavedRun(path.stem, load(whole))
        if path.is_relative_to(self._storage):
            raise InputError(f"pytest-benchmark timed {path}, by another method: save a new baseline")
        return SavedRun(path.name, load(path))

    @staticmethod
    def _runs(folder: Path, start: str) -> list[Path]:
        prefix = f"{int(start):04}_" if start.isdecimal() else start.rstrip("*")
        runs = [path for path in folder.glob("*_*") if path.suffix in (SUFFIX, ".json") and _number(path)]
        return [path for path in runs if path.name.startswith(prefix)]


def breaches(contrast: Contrast, limits: Sequence[Limit]) -> Iterator[str]:
    """A benchmark's own threshold replaces the percentage of every limit."""
    for name in contrast.only_candidate:
        yield f"{short_name(name, 200)} is not in the stored run, so it cannot pass"
    for match in contrast.matches:
        before, after = pytest_stats(match.before, match.after), pytest_stats(match.after, match.before)
        own = match.after.test.threshold if match.after.test else None
        for field, amount, relative in limits:
            amount = own if relative and own is not None else amount
            if after[field] - before[field] > amount * (before[field] if relative else 1):
                limit = f"{amount * 100:g}%" if relative else format_seconds(amount)
                rise = f"from {format_seconds(before[field])} to {format_seconds(after[field])}"
                yield f"{short_name(match.name, 200)}: {field} rose {rise}, past the limit of {limit}"


def _number(path: Path) -> int:
    return int(match[1]) if (match := re.match(r"([0-9]{4,9})_", path.name)) else 0
