"""truecycles bisect"""

import argparse

import msgspec

from truecycles.cli import gate
from truecycles.cli.streams import INTERRUPTED
from truecycles.errors import InputError
from truecycles.gate.bisecting import bisect
from truecycles.gate.run import record_of
from truecycles.report.content.bisection import bisection_document

PASSES_ON = gate.PASSES_ON
add_settings = gate.add_settings


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Arguments after -- go to pytest, or are C files as for `cc`. "
        "The benchmark that has slowed most is followed, --budget is for "
        "each step, and --python for every commit. Exit: 0 a commit is named, 2 bad input, 3 none is."
    )
    parser.add_argument("good", metavar="GOOD", help="a revision at which the benchmark was fast")
    parser.add_argument("bad", metavar="BAD", help="a later one at which it is slow")
    gate.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.base_python and arguments.python and arguments.base_python != arguments.python:
        raise InputError("bisect runs every commit on one interpreter: give only --python")
    arguments.python = arguments.base_python = arguments.python or arguments.base_python
    request = gate.request_from(arguments)
    with gate.running() as progress:
        found, manager = bisect(arguments.good, arguments.bad, request, progress)
        record = record_of(found.gate, manager) if arguments.save else None
    status = 0 if found.culprit or "inconclusive" in arguments.allow else 3
    status = INTERRUPTED if found.gate.interrupted else status
    fields = msgspec.to_builtins(found)
    return gate.deliver(arguments, fields, lambda fold: bisection_document(found, fold), record, status)
