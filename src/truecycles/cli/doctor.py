"""`truecycles doctor`: which counters work here, why not, how to enable them, and a self-test."""

import argparse
import json
from dataclasses import asdict

from truecycles.doctor.diagnosis import check_up


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> int:
    checkup = check_up()
    if arguments.json:
        print(json.dumps(asdict(checkup), indent=2))
    else:
        from truecycles.report.console import make_console
        from truecycles.report.doctor import print_checkup

        print_checkup(make_console(), checkup)
    return 0
