"""How a record divides into tables, in the terminal, a notebook and the report alike."""

from truecycles.results.records import Comparison, Record, Result, Suite, Sweep

Group = list[Result] | Comparison | Sweep


def grouped(record: Record) -> list[Group]:
    """All the lone results together, then each comparison and sweep."""
    records = record.records if isinstance(record, Suite) else [record]
    lone = [each for each in records if isinstance(each, Result)]
    return [*([lone] if lone else []), *(each for each in records if not isinstance(each, Result))]
