"""Snapshots of regions: quantiles, merging, and their forms as JSON and as a table."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from truecycles.errors import InputError
from truecycles.text import printable
from truecycles.units import format_seconds

FORMAT = "truecycles-regions"
VERSION = 1

_COLUMN_BITS = 7
"""The grid of _native/tally.h: 128 buckets to each power of two, so a centre is within 0.4%."""
_COLUMNS = 1 << _COLUMN_BITS


@dataclass(frozen=True, repr=False)
class Durations:
    """How long a region's entries took, in ticks. `seconds` gives the same in seconds."""

    count: int
    min: float
    max: float
    total: float
    _buckets: tuple[tuple[float, int], ...]
    """Each bucket's centre and count, in order."""
    _per_second: float

    @property
    def mean(self) -> float:
        return self.total / self.count

    def quantile(self, q: float) -> float:
        """The duration that this fraction of the entries did not exceed."""
        if not 0 <= q <= 1:
            raise InputError(f"a quantile is between 0 and 1, such as 0.99, not {q}")
        rank = math.ceil(q * self.count * (1 - 1e-15))  # 0.07 * 100 is just above 7
        if rank <= 1:
            return self.min
        if rank < self.count:
            for centre, count in self._buckets:
                if (rank := rank - count) <= 0:
                    return min(max(centre, self.min), self.max)
        return self.max

    @property
    def seconds(self) -> "Durations":
        rate = self._per_second
        buckets = tuple((centre / rate, count) for centre, count in self._buckets)
        return Durations(self.count, self.min / rate, self.max / rate, self.total / rate, buckets, 1.0)

    def __repr__(self) -> str:
        mean, slowest = (_time(value / self._per_second) for value in (self.mean, self.max))
        return f"<Durations: count {self.count:,}, mean {mean}, max {slowest}>"


class Regions(Mapping[str, Durations]):
    """Each region's durations at one moment. It never changes, and prints as a table."""

    def __init__(self, durations: Mapping[str, Durations], tick_hz: float) -> None:
        self._durations = dict(durations)
        self.tick_hz = tick_hz

    def __getitem__(self, name: str) -> Durations:
        return self._durations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._durations)

    def __len__(self) -> int:
        return len(self._durations)

    def merge(self, *others: "Regions | dict[str, Any]") -> "Regions":
        """These entries and the others', in this snapshot's ticks. Each may also be a `to_dict()`."""
        parts: dict[str, list[Durations]] = {}
        for snapshot in self, *others:
            for name, durations in (
                snapshot if isinstance(snapshot, Regions) else self.from_dict(snapshot)
            ).items():
                parts.setdefault(name, []).append(durations)
        return Regions({name: _join(part, self.tick_hz) for name, part in parts.items()}, self.tick_hz)

    def to_dict(self) -> dict[str, Any]:
        """Everything in the snapshot, ready for JSON."""
        saved = {
            name: {
                "count": one.count,
                "min": one.min,
                "max": one.max,
                "total": one.total,
                "buckets": [list(bucket) for bucket in one._buckets],
            }
            for name, one in self.items()
        }
        return {"format": FORMAT, "version": VERSION, "tick_hz": self.tick_hz, "regions": saved}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Regions":
        """The snapshot that `to_dict` described. Raises InputError, naming the cause, for anything else."""
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(f"this {type(data).__name__} is neither a snapshot of regions nor its to_dict()")
        if (version := data.get("version")) != VERSION:
            raise InputError(f"these regions have format version {version!r}; this release reads {VERSION}")
        try:
            saved = msgspec.convert(data, _SavedRegions)
        except msgspec.ValidationError as error:
            raise InputError(f"these regions are damaged: {error}") from None
        durations = {
            name: Durations(one.count, one.min, one.max, one.total, tuple(sorted(one.buckets)), saved.tick_hz)
            for name, one in saved.regions.items()
        }
        return cls(durations, saved.tick_hz)

    def __repr__(self) -> str:
        """A table in ASCII, with the largest total first. Names come last, so any width of them lines up."""
        if not self:
            return "No region has finished."
        names = sorted(self, key=lambda name: -self[name].total)
        rows = [["count", "total", "mean", "min", "median", "p90", "p99", "max"]]
        rows += [_cells(self[name].seconds) for name in names]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join(
            "  ".join([*map(str.rjust, row, widths), printable(name)])
            for row, name in zip(rows, ["region", *names], strict=True)
        )


_Ticks = Annotated[int, msgspec.Meta(ge=0)]
_Count = Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)]


class _SavedDurations(msgspec.Struct):
    count: _Count
    min: _Ticks
    max: _Ticks
    total: _Ticks
    buckets: list[tuple[_Ticks, _Count]]

    def __post_init__(self) -> None:
        if sum(count for _, count in self.buckets) != self.count:
            raise ValueError("the buckets do not add up to the count")
        if not self.min <= self.max <= self.total < 2**128 or max(self.buckets)[0] >= 2**128:
            raise ValueError("min, max, total and the buckets do not fit together")


class _SavedRegions(msgspec.Struct):
    tick_hz: Annotated[float, msgspec.Meta(ge=1, le=1e15)]
    regions: dict[str, _SavedDurations]


def from_tally(reading: tuple[int, int, int, int, int, bytes], tick_hz: float) -> Durations:
    """Decode what the C core's `Tally.read` returns."""
    shortest, longest, total_high, total_low, used, rows = reading
    counts = memoryview(rows).cast("Q")
    row_numbers = [row for row in range(used.bit_length()) if used >> row & 1]
    buckets = tuple(
        (_centre((_COLUMNS + column) << (row - 1) if row else column), count)
        for place, row in enumerate(row_numbers)
        for column, count in enumerate(counts[place * _COLUMNS : (place + 1) * _COLUMNS])
        if count
    )
    return Durations(sum(counts), shortest, longest, total_high << 64 | total_low, buckets, tick_hz)


def _centre(ticks: int) -> int:
    """The middle of the bucket that holds this duration."""
    shift = max(0, ticks.bit_length() - 1 - _COLUMN_BITS)
    return ticks >> shift << shift | (1 << shift) >> 1


def _join(parts: list[Durations], tick_hz: float) -> Durations:
    def convert(ticks: float, part: Durations) -> int:
        return round(ticks if part._per_second == tick_hz else ticks * tick_hz / part._per_second)

    buckets: Counter[int] = Counter()
    for part in parts:
        for centre, count in part._buckets:
            buckets[_centre(convert(centre, part))] += count
    return Durations(
        buckets.total(),
        min(convert(part.min, part) for part in parts),
        max(convert(part.max, part) for part in parts),
        sum(convert(part.total, part) for part in parts),
        tuple(sorted(buckets.items())),
        tick_hz,
    )


def _cells(seconds: Durations) -> list[str]:
    times = [seconds.total, seconds.mean, *map(seconds.quantile, (0, 0.5, 0.9, 0.99, 1))]
    return [f"{seconds.count:,}", *map(_time, times)]


def _time(seconds: float) -> str:
    return format_seconds(seconds).replace("µ", "u")
