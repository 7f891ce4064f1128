"""C and C++ files as the gate's benchmarks: their arguments, and which of them both sides can share."""

import argparse
import fnmatch
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NoReturn

from truecycles.errors import InputError
from truecycles.targets.building import DEFAULT_COMPILER

_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|\S)""", re.DOTALL)
_HEAD = re.compile(r"TC_BENCH \( (\w+) \) $")


class _BuildParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"after --, C files take only --compiler, -k, -I, -D, -l and -L: {message}")


def add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="TC_BENCH blocks, then any more sources, objects or libraries",
    )
    text = f"the compiler and its flags (default {DEFAULT_COMPILER!r}); several are compared"
    add("--compiler", action="append", metavar="CMD", help=text)
    for flag, name, value, text in [
        ("-k", "chosen", "NAME", "only this benchmark, or those that have it in their names"),
        ("-I", "include", "FOLDER", "look for headers here"),
        ("-D", "define", "NAME[=VALUE]", "define a macro"),
        ("-l", "libraries", "LIBRARY", "link a library"),
        ("-L", "library_folders", "FOLDER", "look for libraries here"),
    ]:
        add(flag, action="append", default=[], dest=name, metavar=value, help=text)


def is_chosen(name: str, patterns: Sequence[str], known: Collection[str]) -> bool:
    """A pattern that is some benchmark's whole name chooses only that one."""
    return not patterns or any(
        name == each if each in known else each in name or fnmatch.fnmatchcase(name, each)
        for each in patterns
    )


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    add_build_options(parser := _BuildParser(add_help=False))
    parsed = parser.parse_intermixed_args(arguments)
    if len(parsed.compiler or ()) > 1:
        raise InputError("the gate builds both sides with one --compiler; `truecycles cc` compares several")
    return parsed


def functions_in(file: Path) -> tuple[dict[str, str], set[str]]:
    """The body of each TC_BENCH block by name, and every other function's, without comments or layout."""
    blocks, others, depth = {}, set(), 0
    head, body = list[str](), list[str]()
    for token in filter(None, _TOKEN.findall(file.read_text(encoding="utf-8", errors="replace"))):
        if depth or (token == "{" and ")" in head):
            body.append(token)
            if not (depth := depth + (token == "{") - (token == "}")):
                if match := _HEAD.search(" ".join([*head, ""])):
                    blocks[match[1]] = " ".join(body)
                else:
                    others.add(" ".join(body))
                head, body = [], []
        else:
            head = [] if token in ";{}" else [*head, token]
    return blocks, others
