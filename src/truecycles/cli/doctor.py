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
        from truecycles.report import terminal
        from truecycles.report.content.doctor import checkup_document

        terminal.write(checkup_document(checkup))
    return 0
