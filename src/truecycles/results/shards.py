"""Splits a suite among the jobs of a CI matrix, and joins what they saved."""

import hashlib
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.results.findings import Finding, GateRecord, Shard, importance


def split_suite(names: Iterable[str], number: int, count: int) -> tuple[Shard, set[str]]:
    """Neighbours by name take about as long, so they go to different jobs."""
    ordered = sorted(set(names))
    digest = hashlib.sha256(ascii(ordered).encode()).hexdigest()[:16]
    return Shard(number, count, digest), set(ordered[number - 1 :: count])


def join_shards(records: Mapping[str, GateRecord]) -> GateRecord:
    """By their files' names. A shard that is absent is a failed finding."""
    (first_file, first), files = next(iter(records.items())), dict[int, str]()
    for file, record in records.items():
        assert record.gate.shard
        for fact, own in _facts(record).items():
            if own != _facts(first)[fact]:
                raise InputError(f"{file} and {first_file} are not shards of one run: their {fact} differ")
        if (other := files.setdefault(record.gate.shard.number, file)) != file:
            raise InputError(f"{file} and {other} are both shard {record.gate.shard.number}")
    assert first.gate.shard
    reports, count = [record.gate for record in records.values()], first.gate.shard.count
    problem = "Its file is absent, so its benchmarks were not judged."
    absent = [
        Finding(name=f"shard {number}/{count}", verdict="failed", problem=problem)
        for number in range(1, count + 1)
        if number not in files
    ]
    processors = dict.fromkeys(report.machine.processor_name for report in reports if report.machine)
    whole = replace(
        next((report for report in reports if report.machine), first.gate),
        findings=sorted([*(f for report in reports for f in report.findings), *absent], key=importance),
        notes=[
            *dict.fromkeys(note for report in reports for note in report.notes),
            *[f"The shards ran on different processors: {', '.join(processors)}."] * (len(processors) > 1),
        ],
        seconds=max(report.seconds for report in reports),
        shard=None,
    )
    return GateRecord(records=[own for record in records.values() for own in record.records], gate=whole)


def _facts(record: GateRecord) -> dict[str, object]:
    report = record.gate
    assert report.shard
    return {
        "revisions": (report.commit, report.candidate_commit),
        "numbers of shards": report.shard.count,
        "lists of benchmarks": report.shard.suite,
        "thresholds or metrics": (report.threshold, report.metric),
    }
