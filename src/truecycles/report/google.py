"""Google Benchmark's own files as records, so that they can be shown, compared and exported."""

import re
from statistics import fmean

from truecycles.errors import InputError
from truecycles.results import google
from truecycles.results.labels import encodable
from truecycles.results.provenance import FROM_GOOGLE
from truecycles.results.records import Machine, Result, Samples, Settings, Suite
from truecycles.stats.intervals import summarize

_NO_CYCLES = (
    "Google Benchmark's files hold only times, and a nominal clock is not the one that the core ran at."
)


def is_google_file(data: bytes) -> bool:
    text = data.replace(b"\0", b"")  # as in UTF-16
    return bool(re.search(rb'"context"\s*:\s*\{', text)) and not re.search(
        rb'"format"\s*:\s*"truecycles"', text
    )


def read_google_file(data: bytes, source: str) -> tuple[Suite, list[str]]:
    """Also a sentence for each benchmark that has no figures."""
    context, benchmarks = google.parse(data, source)
    machine = Machine(
        processor={"threads": context.num_cpus if (context.num_cpus or 0) > 0 else None},
        tick_hz=1e9,
        tick_source="Google Benchmark's clock",
        python="",
        system="",
        truecycles="",
        date=encodable(context.date),
    )
    absent = [
        f"{name} {'was skipped' if each.error is None else 'failed'}: {each.error or each.skipped}"
        for name, each in benchmarks.items()
        if not each.repetitions
    ]
    results = [_result(name, own.repetitions, machine) for name, own in benchmarks.items() if own.repetitions]
    if not results:
        raise InputError("; ".join([f"{source} has no benchmark with a time", *absent[:1]]))
    return Suite(records=[*results]), absent


def _result(name: str, repetitions: list[google.Repetition], machine: Machine) -> Result:
    seconds, batch = [each.seconds for each in repetitions], repetitions[0].iterations or 1
    samples = Samples(
        batch=batch,
        start=[float(number) for number in range(len(seconds))],
        ticks=[min(round(each * batch * machine.tick_hz), 2**62) for each in seconds],
        seconds=seconds,
        cycles=[None] * len(seconds),
        hz=[None] * len(seconds),
        kept=[True] * len(seconds),
    )
    return Result(
        name=encodable(name),
        cycles=None,
        seconds=summarize(seconds),
        ticks=summarize([each * machine.tick_hz for each in seconds]),
        cycle_source="estimated",
        hz=None,
        on_cpu=fmean(each.cpu for each in repetitions) / fmean(seconds) if min(seconds) > 1e-15 else None,
        calls=batch * len(seconds),
        reasons={"cycles": _NO_CYCLES},
        samples=samples,
        settings=Settings(),
        machine=machine,
        extra={FROM_GOOGLE: True},
    )
