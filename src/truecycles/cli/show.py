"""truecycles show"""

import argparse
import json
import os
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from truecycles.cli import shared, streams
from truecycles.errors import InputError
from truecycles.report import markdown, terminal
from truecycles.report.content.contrast import contrast_json
from truecycles.report.content.files import files_document
from truecycles.report.content.gate import gate_comment
from truecycles.report.export import FORMATS, PROFILE_FORMATS, export
from truecycles.report.google import is_google_file, read_google_file
from truecycles.results.findings import GateRecord
from truecycles.results.naming import by_name
from truecycles.results.records import Record, Suite, results_of
from truecycles.results.shards import join_shards
from truecycles.results.storage import decode, encode, read, write_atomically
from truecycles.stats.contrast import Contrast, SavedRun, contrast
from truecycles.text import printable, say


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    text = "saved results, or Google Benchmark's JSON; several are compared with the first"
    add("files", nargs="+", metavar="FILE", help=text)
    output = parser.add_mutually_exclusive_group().add_argument
    output("--json", action="store_true", help="print the saved format, or the comparison of several files")
    formats = [*FORMATS, *PROFILE_FORMATS]
    output("--export", type=str.lower, choices=formats, metavar="FORMAT", help=f"print {', '.join(formats)}")
    add("--html", metavar="FILE", help="also write a self-contained report with charts")
    shared.add_margin(parser)


def run(arguments: argparse.Namespace) -> int:
    runs = [SavedRun(printable(path), _load(path)) for path in arguments.files]
    shards = {label: record for label, record in runs if isinstance(record, GateRecord) and record.gate.shard}
    if all(run.label in shards for run in runs):
        runs = [SavedRun(", ".join(shards), join_shards(shards))]
    if (len(runs) > 1 or arguments.html is not None or arguments.export not in (None, "markdown")) and (
        empty := [label for label, record in runs if not results_of(record)]
    ):
        raise InputError(f"{empty[0]} holds no measurements")
    contrasts = [contrast(runs[0], other, arguments.margin) for other in runs[1:]]
    outputs = [partial(_print, arguments, runs, contrasts)]
    if (path := arguments.html) is not None:
        outputs.append(partial(_write_report, path, _report(path, arguments.files, runs, contrasts)))
    return streams.write_each(*outputs)


def _print(arguments: argparse.Namespace, runs: Sequence[SavedRun], contrasts: Sequence[Contrast]) -> None:
    gate = first.gate if isinstance(first := runs[0].record, GateRecord) and not contrasts else None
    if arguments.json:
        shared.write_bytes(_as_json(runs, contrasts))
    elif arguments.export == "markdown" and gate:
        shared.write_bytes(markdown.write(gate_comment(gate), markdown.COMMENT_LIMIT).encode())
    elif arguments.export == "markdown" and contrasts:
        shared.write_bytes(markdown.write(files_document(runs, contrasts)).encode())
    elif arguments.export:
        shared.write_bytes(export(_joined(runs), arguments.export).encode())
    else:
        (terminal.write_narrow if gate else terminal.write)(files_document(runs, contrasts))


def _load(path: str) -> Record:
    if not is_google_file(data := read(path)):
        return decode(data, path)
    record, absent = read_google_file(data, path)
    for sentence in absent:
        say(printable(f"{path}: {sentence}"))
    return record


def _as_json(runs: Sequence[SavedRun], contrasts: Sequence[Contrast]) -> bytes:
    if not contrasts:
        return encode(runs[0].record)
    return json.dumps({"comparisons": list(map(contrast_json, contrasts))}, indent=2).encode() + b"\n"


def _joined(runs: Sequence[SavedRun]) -> Record:
    """Several files as one record, with each name behind its file's."""
    if len(runs) == 1:
        return runs[0].record
    return Suite(
        records=[
            replace(result, name=f"{label}: {name}", test=result.test and replace(result.test, fullname=""))
            for label, record in runs
            for name, result in by_name(record).items()
        ]
    )


def _report(path: str, inputs: Sequence[str], runs: Sequence[SavedRun], contrasts: Sequence[Contrast]) -> str:
    shared.check_destination(path, "--html")
    # In `show --html a.json b.json`, the report's own name was forgotten.
    if os.path.isfile(path) and (
        path.lower().endswith((".json", ".truecycles")) or any(os.path.samefile(path, p) for p in inputs)
    ):
        raise InputError(f"--html would overwrite {path}: give the report a name such as report.html")
    try:
        from truecycles.report.page import render
    except ModuleNotFoundError as error:
        raise InputError(
            f"--html needs the `report` extra ({error}). In truecycles' source folder run "
            "`pip install '.[report]'`, or anywhere `pip install matplotlib jinja2`."
        ) from None
    return render(runs, contrasts)


def _write_report(path: str, page: str) -> None:
    write_atomically(path, page.encode())
    say(f"Wrote {printable(path)}")
