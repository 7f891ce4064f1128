"""Which arguments are pyperf scripts. They are told by their text, since importing a file runs it."""

import glob
import os
import re
from collections.abc import Sequence
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from truecycles.errors import InputError
from truecycles.gate.suites.pytest.asv import defines_benchmarks

_IMPORT = re.compile(rb"\b(?:import [\w, ]*|from )pyperf\b")
_BENCH = re.compile(rb"\.bench_(?:func|time_func|async_func|command)\(")
_EXCLUSIONS = ("--ignore", "--ignore-glob", "--deselect")
_VALUED = (*_EXCLUSIONS, "-p", "-c", "--config-file", "-m", "-o", "--override-ini")
"""pytest's options whose value may look like a script, or be a folder's name."""


class ScriptChoice(NamedTuple):
    scripts: dict[Path, list[str]]
    """With the arguments of each."""
    patterns: list[str]
    others: list[Path]
    """The files of pytest's or asv's benchmarks that were named too."""
    named: set[Path]
    """The files and folders themselves."""


def choose_scripts(words: Sequence[str], folder: Path) -> ScriptChoice:
    """A word that is no Python file, folder or `-k` is an argument of the scripts just before it."""
    choice, latest = ScriptChoice({}, [], [], set()), list[str]()
    chosen, ignored = _without_exclusions(words, folder)
    rest = iter(chosen)
    for word in rest:
        if word == "-k":
            choice.patterns.extend(next(rest, "").split(" or "))
        elif word in _VALUED:
            latest += [word, *islice(rest, 1)]
        elif not word.startswith("-") and (word.endswith(".py") or _is_folder(folder / word, latest)):
            latest, path = [], folder / word
            choice.named.add(path)
            for file in sorted(path.rglob("*.py")) if path.is_dir() else filter(Path.is_file, [path]):
                if file != path and any(_is_within(file, pattern) for pattern in ignored):
                    continue
                if is_script(file):
                    choice.scripts[file] = latest
                elif file == path or _has_other_benchmarks(file):
                    choice.others.append(file)
        else:
            latest.append(word)
    return choice


def _without_exclusions(words: Sequence[str], folder: Path) -> tuple[list[str], list[str]]:
    """Also the patterns of what they exclude. An option that names nothing may be a script's own."""
    kept, patterns, rest = list[str](), list[str](), iter(words)
    for word in rest:
        option, joined, value = word.partition("=")
        given = [word, *islice(rest, option in _EXCLUSIONS and not joined)]
        path = os.path.abspath(folder / (value if joined else given[-1]))
        if option == "--ignore-glob":
            patterns.append(path)
        elif option in _EXCLUSIONS and os.path.exists(path):
            patterns.append(glob.escape(path))
        else:
            kept += given
    return kept, patterns


def _is_within(file: Path, pattern: str) -> bool:
    return any(fnmatch(os.path.abspath(path), pattern) for path in (file, *file.parents))


def is_script(file: Path) -> bool:
    if file.match("test_*.py") or file.match("*_test.py") or file.name == "conftest.py":
        return False
    text = file.read_bytes()
    if _IMPORT.search(text) and b"Runner(" in text:
        return True
    return bool(_BENCH.search(text)) and b"__main__" in text  # its runner comes from a helper


def check_choice(choice: ScriptChoice) -> None:
    if choice.others:
        raise InputError(
            f"{next(iter(choice.scripts)).name} is a pyperf script and {choice.others[0].name} is not: "
            "give each kind a gate of its own"
        )


def _has_other_benchmarks(file: Path) -> bool:
    """A test may have the fixture, or only the marker."""
    text = file.read_bytes()
    return (b"def test" in text and b"benchmark" in text) or defines_benchmarks(file)


def _is_folder(path: Path, arguments: Sequence[str]) -> bool:
    """One that follows an option is its value."""
    return not (arguments and arguments[-1].startswith("--") and "=" not in arguments[-1]) and os.path.isdir(
        path
    )
