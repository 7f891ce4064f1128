"""`truecycles cpu`: describe this processor or a recording, contrast two, record, or check features."""

import argparse
import json
import sys

from truecycles.cpu import Processor, identify, live, names
from truecycles.cpu.facts import Facts
from truecycles.errors import InputError
from truecycles.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="a recording (cpuid -r, AIDA64, libcpuid, /proc/cpuinfo or sysctl text), or - for standard "
        "input; give two to see what code built for one would lack on the other",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    job = parser.add_mutually_exclusive_group()
    job.add_argument("--dump", action="store_true", help="print a recording of this machine")
    job.add_argument(
        "--require",
        action="append",
        metavar="FEATURES",
        help="exit 1 unless these are usable, as in avx2,bmi2 or x86-64-v3",
    )


def run(arguments: argparse.Namespace) -> int:
    files = arguments.files
    if arguments.dump:
        if files or arguments.json:
            raise InputError("--dump records this machine as text, so it takes neither FILE nor --json")
        sys.stdout.write(live.dump())
        return 0
    if len(files) > (1 if arguments.require else 2):
        raise InputError("give at most two recordings, or one with --require")
    if files.count("-") > 1:
        raise InputError("only one recording can come from standard input")
    processors = [identify(file) for file in files] or [identify()]
    if arguments.require:
        return _require(processors[0], arguments)
    if len(processors) == 2:
        _contrast(processors[0], processors[1], arguments)
    elif arguments.json:
        _print_json(processors[0].to_dict())
    else:
        from truecycles.counters.clock.tickrate import tick_rate
        from truecycles.report import terminal
        from truecycles.report.content.processor import processor_document

        terminal.write(processor_document(processors[0], measured=None if files else tick_rate()))
    return 0


def _require(processor: Processor, arguments: argparse.Namespace) -> int:
    required = names.resolve(tuple(arguments.require), processor.to_dict())
    if not required:
        raise InputError("--require needs at least one feature, such as avx2 or x86-64-v3")
    missing = processor.missing(*required)
    disabled = [name for name in missing if name in processor.features]
    if arguments.json:
        _print_json(
            {"satisfied": not missing, "required": required, "missing": missing, "disabled": disabled}
        )
    elif missing:
        listed = [
            f"{name} (present, but the OS has not enabled it)" if name in disabled else name
            for name in missing
        ]
        print(printable(f"missing: {', '.join(listed)}"))
    else:
        state = "present" if processor.usable_features is None else "usable"
        print(printable(f"{state}: {', '.join(required)}"))
    return 1 if missing else 0


def _contrast(first: Processor, second: Processor, arguments: argparse.Namespace) -> None:
    only_first = names.lacking(first.to_dict(), second.to_dict())
    only_second = names.lacking(second.to_dict(), first.to_dict())
    if arguments.json:
        processors = {"first": first.to_dict(), "second": second.to_dict()}
        _print_json(processors | {"only_first": only_first, "only_second": only_second})
    else:
        from truecycles.report import terminal
        from truecycles.report.content.processor import processors_document

        a, b = arguments.files
        terminal.write(processors_document((a, first, only_first), (b, second, only_second)))


def _print_json(data: Facts) -> None:
    print(json.dumps(data, indent=2))
