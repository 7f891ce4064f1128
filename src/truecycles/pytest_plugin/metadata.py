"""A result as pytest-benchmark shows it to tests and hooks."""

from typing import Any

from truecycles.report.export.harnesses import pytest_entry
from truecycles.results.records import Result


class Stats(dict[str, Any]):
    """pytest-benchmark's figures, in seconds: `stats["mean"]` or `stats.mean`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    @property
    def sorted_data(self) -> list[float]:
        return sorted(self["data"])

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in self.items() if name not in ("data", "iterations")}


class Metadata(Stats):
    """The figures, which are in `stats` too, and what is known of their test."""

    has_error = False
    cprofile_stats = None

    def __init__(self, fullname: str, result: Result) -> None:
        self._entry = entry = pytest_entry(fullname, result)
        super().__init__(entry["stats"])
        vars(self).update(entry, stats=Stats(self), params=result.test and result.test.params)

    def __missing__(self, name: str) -> Any:
        if not hasattr(self, name):
            raise KeyError(name)
        return getattr(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def as_dict(
        self, include_data: bool = True, flat: bool = False, stats: bool = True, cprofile: object = None
    ) -> dict[str, Any]:
        """Its entry in a JSON file."""
        entry = {name: getattr(self, name) for name in self._entry} | {"params": self._entry["params"]}
        figures = {
            name: value for name, value in entry.pop("stats").items() if include_data or name != "data"
        }
        return entry | ({} if not stats else figures if flat else {"stats": figures})
