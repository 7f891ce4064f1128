"""The command line. A command is a module here with `configure(parser)` and `run(arguments) -> status`."""

import argparse
import io
import sys
from collections.abc import Sequence
from importlib import import_module

from truecycles import __version__
from truecycles.cli import streams
from truecycles.errors import InputError
from truecycles.text import say

COMMANDS = {
    "bench": "measure Python statements; several are compared with the first",
    "cc": "measure the TC_BENCH blocks of a C or C++ file; several compilers are compared",
    "run": "measure whole programs; several are compared with the first",
    "gate": "check whether benchmarks are slower than at a revision",
    "bisect": "find the commit that slowed a benchmark",
    "show": "print, compare or export saved results",
    "cpu": "describe this processor or a recording, or contrast two",
    "freq": "show the effective clock of each CPU",
    "doctor": "show which counters work here, why not, and run a self-test",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. 0 is done, 1 a regression or unmet requirement, 2 bad input, 3 inconclusive."""
    streams.open_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return streams.write_each(
            sys.stdout.flush, status=_dispatch(list(sys.argv[1:] if argv is None else argv))
        )
    except SystemExit as leaving:  # as after --help
        raise SystemExit(leaving.code or streams.write_each(sys.stdout.flush)) from None
    except KeyboardInterrupt:
        say("truecycles: interrupted")
        return streams.INTERRUPTED
    except (InputError, OSError) as error:
        return streams.report(error)
    finally:
        streams.drain()


def _dispatch(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="truecycles",
        description="Measure code in true CPU cycles, with or without performance counters.",
    )
    parser.add_argument("--version", action="version", version=f"truecycles {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        if argv[:1] == [name]:  # only the chosen command is imported
            module = import_module(f"truecycles.cli.{name}")
            module.configure(command)
            if passed_on := getattr(module, "PASSES_ON", None):
                cut = argv.index("--") if "--" in argv else len(argv)
                command.set_defaults(**{passed_on: argv[cut + 1 :]})
                argv = argv[:cut]
    arguments = parser.parse_args(argv)
    if hasattr(module, "add_settings"):
        module.add_settings(commands.choices[arguments.command], arguments, argv[1:])
    return int(module.run(arguments))
