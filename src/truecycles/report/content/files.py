"""Saved files and their contrasts: in brief, and in full for a page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from truecycles.report.content.contrast import MAX_CHARTED, contrast_document
from truecycles.report.content.records import record_document, record_sections
from truecycles.report.document import Column, Document, Gallery, Note, Table, Verbatim
from truecycles.results.hardware import hardware_of
from truecycles.results.provenance import commit_text
from truecycles.results.records import Machine, results_of
from truecycles.stats.contrast import Contrast, SavedRun
from truecycles.units import format_bytes, format_hz


class Section(NamedTuple):
    title: str
    subject: str
    body: Document


def files_document(runs: Sequence[SavedRun], contrasts: Sequence[Contrast]) -> Document:
    """A file with nothing to compare is given whole."""
    first, *others = runs
    if not contrasts:
        return record_document(first.record)
    document = [] if any(contrast.matches for contrast in contrasts) else _whole(first)
    for other, contrast in zip(others, contrasts, strict=True):
        document += contrast_document(contrast) + ([] if contrast.matches else _whole(other))
    return document


def page_sections(runs: Sequence[SavedRun], contrasts: Sequence[Contrast]) -> Iterator[Section]:
    limit = Note("footnote", f"Only the first {MAX_CHARTED} benchmarks have charts of their own.")
    for contrast in contrasts:
        yield Section(
            "Change", "", contrast_document(contrast) + [limit] * (len(contrast.matches) > MAX_CHARTED)
        )
    for run in runs:
        left = MAX_CHARTED
        for title, blocks in record_sections(run.record):
            body = []
            for block in blocks:
                if not isinstance(block, Gallery) or left > 0:
                    body.append(block)
                left -= isinstance(block, Gallery) and bool(block.name)
            yield Section(
                title, run.label if len(runs) > 1 else "", body + [limit] * (len(body) < len(blocks))
            )
    facts = [_machine_facts(results_of(run.record)[0].machine) for run in runs]
    topics = [topic for topic in facts[0] if any(each[topic] for each in facts)]
    columns = [
        Column(run.label, [own[t] for t in topics], "text") for run, own in zip(runs, facts, strict=True)
    ]
    yield Section("Machine", "", [Table([Column("", topics, "text"), *columns])])


def _whole(run: SavedRun) -> Document:
    return [Note("heading", Verbatim(run.label), ":"), *record_document(run.record)]


def _machine_facts(machine: Machine) -> dict[str, str]:
    hardware = hardware_of(machine)
    kinds = {"data": "d", "instruction": "i"}
    caches = [f"L{c.level}{kinds.get(c.type or '', '')} {format_bytes(c.size or 0)}" for c in hardware.caches]
    counts = [(hardware.cores, "cores"), (hardware.threads, "threads")]
    rate = format_hz(machine.tick_hz) if machine.tick_hz >= 1e9 else f"{machine.tick_hz / 1e6:.2f} MHz"
    return {
        "Processor": machine.processor_name,
        "Architecture": ", ".join(filter(None, [hardware.architecture, hardware.level])),
        "Topology": ", ".join(f"{noun}: {count}" for count, noun in counts if count),
        "Caches": ", ".join(caches),
        "Hypervisor": hardware.hypervisor or "",
        "Timer": f"{machine.tick_source} at {rate}",
        "Python": machine.python,
        "System": machine.system,
        "Code": commit_text(machine),
        "Measured": f"{machine.date}, by truecycles {machine.truecycles}",
    }
