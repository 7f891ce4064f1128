"""pytest-benchmark's flags. They are parsed here even when it is installed, so that values have one type."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import pytest

TIME_COLUMNS = ("min", "max", "mean", "stddev", "median", "iqr")
_COLUMNS = (*TIME_COLUMNS, "outliers", "ops", "rounds", "iterations", "cycles")
_GROUPINGS = ("group", "name", "fullname", "func", "fullfunc", "param", "param:NAME")


class Limit(NamedTuple):
    """How far a figure may rise: by a fraction of the saved one, or by seconds."""

    field: str
    amount: float
    relative: bool


def _limit(text: str) -> Limit:
    field, _, given = text.lower().replace(" ", "").partition(":")
    amount = _number(given.removesuffix("%"))
    if field not in TIME_COLUMNS or not amount >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a limit such as median:1.5% or mean:0.001")
    return Limit(field, amount / 100 if given.endswith("%") else amount, given.endswith("%"))


def _seconds(text: str) -> float:
    if not _number(text) >= 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return float(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _words(known: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        parts = [part.strip().partition(":") for part in text.split(",") if part.strip()]
        for word, colon, name in parts:
            if word.lower() + (":NAME" if colon else "") not in known:
                raise argparse.ArgumentTypeError(f"{word + colon + name!r} is none of {', '.join(known)}")
        return [word.lower() + colon + name for word, colon, name in parts]

    return parse


def _file_name(text: str) -> str:
    if not text or set(text) & set('\\/:*?<>|"'):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be part of a file name")
    return text


def _switch(text: str) -> dict[str, Any]:
    return {"action": "store_true", "help": text}


def _valued(metavar: str, text: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": text, **more}


_UNUSED = "accepted, with no effect"
_FLAGS: dict[str, dict[str, Any]] = {
    "only": _switch("skip every test that is no benchmark"),
    "skip": _switch("skip every benchmark"),
    "disable": _switch("call each target once, without measuring"),
    "enable": _switch("measure in spite of --benchmark-disable"),
    "disable-gc": _switch("pause the garbage collector inside timed batches"),
    "max-time": _valued("SECONDS", "the budget of each benchmark", type=_seconds),
    "columns": _valued("LABELS", f"any of {', '.join(_COLUMNS)}", type=_words(_COLUMNS)),
    "sort": _valued(
        "COLUMN",
        "the order of the rows (default median)",
        type=str.lower,
        choices=[*TIME_COLUMNS, "cycles", "name", "fullname"],
        default="median",
    ),
    "group-by": _valued(
        "LABELS", f"any of {', '.join(_GROUPINGS)}", type=_words(_GROUPINGS), default=["group"]
    ),
    "json": _valued("PATH", "write the results in pytest-benchmark's format"),
    "save": _valued("NAME", "keep the run in the storage under this name", type=_file_name),
    "autosave": _switch("keep the run in the storage, named by commit and date"),
    "save-data": _switch("put every sample in the stored pytest-benchmark file too"),
    "storage": _valued("FOLDER", "where runs are kept (default .benchmarks)", default=".benchmarks"),
    "compare": _valued("NUMBER", "compare with that stored run, or the latest", nargs="?", const=""),
    "compare-fail": _valued(
        "LIMIT", "fail past a limit such as median:5%%", type=_limit, nargs="+", action="extend"
    ),
    "quiet": _switch("print no table"),
    "verbose": _switch(_UNUSED),
    "warmup": _valued("KIND", f"{_UNUSED}: there is always a warm-up", nargs="?"),
    "histogram": _valued("PREFIX", f"{_UNUSED}: see `truecycles show --html`", nargs="?"),
    **{
        name: _valued("VALUE", _UNUSED)
        for name in (
            *("min-time", "min-rounds", "warmup-iterations", "calibration-precision", "precision"),
            *("confidence", "timer", "name", "time-unit"),
        )
    },
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise pytest.UsageError(message)


def own(options: argparse.Namespace) -> list[str]:
    """The `--truecycles` flags that were given."""
    given = (name for name, value in vars(options).items() if value and name.startswith("truecycles"))
    return [f"--{name.replace('_', '-')}" for name in given]


def asks_for_benchmarks(options: argparse.Namespace, args: Sequence[str]) -> bool:
    """Otherwise truecycles may merely be installed, and a test with a marker is an ordinary test."""
    return bool(own(options)) or "--benchmark-only" in args or "--codspeed" in args


def without_values(paths: list[str], args: Sequence[str]) -> list[str]:
    """Until the flags exist, pytest takes the word after one for a path to collect from."""
    valued = {f"--benchmark-{name}" for name, spec in _FLAGS.items() if "metavar" in spec}
    valued |= {flag for flag in args if flag.startswith("--codspeed-") and "=" not in flag}
    values = {value for flag, value in pairwise(args) if flag in valued}
    return [path for path in paths if path not in values]


def offer(parser: pytest.Parser, args: Sequence[str]) -> Callable[[], argparse.Namespace]:
    """Add to pytest each flag that it lacks. Returns the function that reads their values."""
    present = vars(parser.parse_known_args([]))
    own = _Parser(add_help=False, allow_abbrev=False)
    for name, spec in _FLAGS.items():
        flag, key = f"--benchmark-{name}", name.replace("-", "_")
        if f"benchmark_{key}" not in present:
            parser.getgroup("truecycles").addoption(flag, **spec)
        elif "benchmark_calibration_precision" not in present:  # a project's own flag, with its own meaning
            own.set_defaults(**{key: spec.get("default")})
            continue
        own.add_argument(flag, dest=key, **spec)
    given = list(args)
    return lambda: own.parse_known_args(given)[0]
