"""Records in other tools' formats."""

import json
from collections.abc import Callable

from truecycles.errors import InputError
from truecycles.report.export import dashboards, harnesses, stacks, tables
from truecycles.results.naming import by_name
from truecycles.results.records import Record, Result

_JSON_FORMATS: dict[str, Callable[[dict[str, Result]], object]] = {
    "pyperf": harnesses.pyperf,
    "pytest-benchmark": harnesses.pytest_benchmark,
    "google": harnesses.google,
    "github": dashboards.github,
    "bencher": dashboards.bencher,
}
_TEXT_FORMATS: dict[str, Callable[[Record], str]] = {"csv": tables.csv, "markdown": tables.markdown}
PROFILE_FORMATS: dict[str, Callable[[Record], str]] = {
    "folded": stacks.folded,
    "folded-diff": stacks.folded_difference,
    "speedscope": stacks.speedscope,
}

FORMATS = [*_JSON_FORMATS, *_TEXT_FORMATS]
"""Those that any record has."""


def export(record: Record, format_name: str) -> str:
    """The whole file's text. The JSON formats are ASCII; write the others as UTF-8."""
    if format_name in _JSON_FORMATS:
        return json.dumps(_JSON_FORMATS[format_name](by_name(record)), indent=2, allow_nan=False) + "\n"
    if write := (_TEXT_FORMATS | PROFILE_FORMATS).get(format_name):
        return write(record)
    known = ", ".join([*FORMATS, *PROFILE_FORMATS])
    raise InputError(f"there is no format {format_name!r}: choose from {known}")
