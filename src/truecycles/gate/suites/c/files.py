"""The arguments for C and C++ files of benchmarks."""

import argparse
from collections.abc import Sequence
from typing import NoReturn

from truecycles.errors import InputError
from truecycles.targets.building import DEFAULT_COMPILER


class _BuildParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"after --, C files take only --compiler, -k, -I, -D, -l and -L: {message}")


def add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="TC_BENCH blocks, then any more sources, objects or libraries; or built programs of them",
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


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    add_build_options(parser := _BuildParser(add_help=False))
    parsed = parser.parse_intermixed_args(arguments)
    if len(parsed.compiler or ()) > 1:
        raise InputError("the gate builds both sides with one --compiler; `truecycles cc` compares several")
    return parsed
