"""Simulated counts: their table, their verdicts and what they leave out."""

from collections.abc import Iterator, Sequence

from truecycles.report.content.figures import names_of
from truecycles.report.document import Block, Column, Note, Ruling, Table, Verbatim
from truecycles.results.records import Result
from truecycles.results.simulation import SimulatedChange
from truecycles.text import short_name
from truecycles.units import format_count, format_ratio

_LISTED = 12
_SHOWN_ERROR = 0.0005


def simulated_tables(results: Sequence[Result], names: Sequence[str] | None = None) -> Iterator[Block]:
    """Apart from the measured figures, so that nobody takes one for the other."""
    if not (keys := list(dict.fromkeys(key for result in results for key in result.simulated or ()))):
        return
    names = names or names_of(results)
    columns = [Column(key, [_cell(result, key) for result in results]) for key in keys]
    yield Table([Column("simulated", names, "text"), *columns])
    for name, result in zip(names, results, strict=True):
        if functions := result.simulation and result.simulation.functions[:_LISTED]:
            whole = (result.simulated or {}).get("instructions") or 1
            yield Note("heading", name, ", by native function:")
            yield Table(
                [
                    *_function_columns([(f.name, f.library) for f in functions]),
                    Column("simulated instructions", [format_count(f.instructions) for f in functions]),
                    Column("share", [f"{f.instructions / whole:.1%}" for f in functions]),
                ]
            )


def simulated_changes(
    names: Sequence[Verbatim], changes: Sequence[SimulatedChange | None]
) -> Iterator[Block]:
    """A row for each benchmark that has counts on both sides."""
    if not (rows := [(name, change) for name, change in zip(names, changes, strict=True) if change]):
        return
    yield Table(
        [
            Column("simulated instructions", [name for name, _ in rows], "text"),
            Column("before", [format_count(change.before) for _, change in rows]),
            Column("after", [format_count(change.after) for _, change in rows]),
            Column("change", [_ratio(change) for _, change in rows]),
            Column("range", [_range(change) for _, change in rows]),
            Column("verdict", [Ruling(change.verdict) for _, change in rows], "text"),
        ]
    )
    for name, change in rows:
        yield from moved_functions(name, change)


def moved_functions(name: Verbatim, change: SimulatedChange | None) -> Iterator[Block]:
    if change and change.functions and change.verdict in ("more", "less"):
        cells = [("-" if own < 0 else "+") + format_count(abs(own)) for *_, own in change.functions]
        yield Note("heading", name, ", change by native function:")
        yield Table(
            [*_function_columns([f[:2] for f in change.functions]), Column("simulated instructions", cells)]
        )


def simulated_amount(change: SimulatedChange) -> str:
    """Such as "+0.20% (+0.15% to +0.25%)"."""
    if change.ratio is None:
        return f"from {format_count(change.before)} to {format_count(change.after)}"
    return f"{_ratio(change)} ({_range(change)})"


def simulated_text(results: Sequence[Result]) -> list[str]:
    """The footnote, if any result has counts."""
    if not (found := [result.simulation for result in results if result.simulation]):
        return []
    programs = all(result.program for result in results)
    fewest, most = (f"{pick(each.calls for each in found):,}" for pick in (min, max))
    return [
        f"Simulated counts are means over {fewest if fewest == most else f'{fewest} to {most}'} "
        f"{'runs' if programs else 'calls'} under Valgrind {found[0].valgrind}. {left_out(programs=programs)}"
    ]


def left_out(*, programs: bool = False) -> str:
    if programs:
        return "They hold every thread and child process, and no system calls or waits."
    return "They hold every thread, and no system calls, waits or child processes."


def _cell(result: Result, key: str) -> str:
    value, error = (result.simulated or {}).get(key), result.simulation.error if result.simulation else None
    uncertain = key == "instructions" and value and error and error > _SHOWN_ERROR * value
    return format_count(value) + (f" ± {format_count(error)}" if uncertain else "")


def _ratio(change: SimulatedChange) -> str:
    return format_ratio(change.ratio) if change.ratio else "n/a"


def _range(change: SimulatedChange) -> str:
    return " to ".join(format_ratio(end, like=change.ratio) for end in (change.low, change.high) if end)


def _function_columns(functions: Sequence[tuple[str, str]]) -> list[Column]:
    return [
        Column(heading, [Verbatim(short_name(function[index], 60)) for function in functions], "text")
        for index, heading in enumerate(("function", "library"))
    ]
