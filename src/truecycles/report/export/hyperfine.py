"""Whole programs in hyperfine's three formats."""

import csv
import io
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from statistics import median, stdev
from typing import Any

from truecycles.report.document import Column, Verbatim
from truecycles.report.export.tables import inert
from truecycles.report.markdown import inline
from truecycles.results.records import Result, WholeProgram

Entry = dict[str, Any]

_FIGURES = ("mean", "stddev", "median", "user", "system", "min", "max")
_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def entry(result: Result, parameters: Mapping[str, object]) -> Entry:
    times, program = result.samples.seconds, result.program or WholeProgram()
    own = {name: str(parameters[name]) for name in sorted(parameters)}
    return {
        "command": result.name,
        "mean": result.seconds.mean,
        "stddev": stdev(times) if len(times) > 1 else None,
        "median": median(times),
        "user": program.user_seconds,
        "system": program.system_seconds,
        "min": result.seconds.min,
        "max": result.seconds.max,
        "times": times,
        "exit_codes": [code if code >= 0 else 128 - code for code in program.exit_codes],
    } | ({"parameters": own} if own else {})


def _json(entries: Sequence[Entry]) -> str:
    return json.dumps({"results": entries}, indent=2) + "\n"


def _csv(entries: Sequence[Entry]) -> str:
    output = io.StringIO()
    table = csv.writer(output, lineterminator="\n")
    table.writerow(
        ["command", *_FIGURES, *(inert(f"parameter_{n}") for n in entries[0].get("parameters", ()))]
    )
    for each in entries:
        values = [v if _NUMBER.fullmatch(v) else inert(v) for v in each.get("parameters", {}).values()]
        table.writerow([inert(each["command"]), *(each[field] or 0 for field in _FIGURES), *values])
    return output.getvalue()


def _markdown(entries: Sequence[Entry]) -> str:
    unit, scale, digits = ("s", 1, 3) if entries[0]["mean"] >= 1 else ("ms", 1e3, 1)
    fastest = min(entries, key=lambda each: each["mean"])

    def time(value: float, spread: float | None = None) -> str:
        return " ± ".join(f"{part * scale:.{digits}f}" for part in (value, spread) if part is not None)

    def relative(each: Entry) -> str:
        ratio = each["mean"] / fastest["mean"]
        if each is fastest or None in (each["stddev"], fastest["stddev"]):
            return f"{ratio:.2f}"
        return f"{ratio:.2f} ± {ratio * math.hypot(*(e['stddev'] / e['mean'] for e in (each, fastest))):.2f}"

    columns = [
        Column("Command", [Verbatim(each["command"]) for each in entries], "text"),
        Column(f"Mean [{unit}]", [time(each["mean"], each["stddev"]) for each in entries]),
        *(Column(f"{end.title()} [{unit}]", [time(each[end]) for each in entries]) for end in ("min", "max")),
        Column("Relative", list(map(relative, entries))),
    ]
    rows = [
        [inline(cell).replace("|", r"\|") for cell in (heading, *cells)] for heading, cells, *_ in columns
    ]
    heading, *lines = (f"| {' | '.join(row)} |\n" for row in zip(*rows, strict=True))
    return "".join([heading, "|:---|---:|---:|---:|---:|\n", *lines])


WRITERS: dict[str, Callable[[Sequence[Entry]], str]] = {"json": _json, "csv": _csv, "markdown": _markdown}
