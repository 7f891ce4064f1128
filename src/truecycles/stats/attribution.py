"""From two sides' sampled turns to each function's change, with its interval."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from truecycles.results.profiles import (
    FIXED_PLACES,
    SKIPPED,
    WAITING,
    CallStack,
    FunctionChange,
    OwnTimes,
    Profile,
    TurnTimes,
)
from truecycles.stats.causes import find_cause, total_shares
from truecycles.stats.decision import MISS
from truecycles.stats.intervals import BLOCKS, split
from truecycles.stats.matching import match_places
from truecycles.stats.ratios import Observation, difference

STRETCHES = BLOCKS * 4
"""More than a timing has, since an interval that allows for many functions needs the degrees of freedom."""
LAYOUT_LUCK = 0.02
"""By this share of its own time, an unchanged function's cost may differ with where its code and data lie."""
UNEVEN_DISTURBANCE = 0.05
"""By this share of itself a change may read too large, if samples slow its code more than the rest."""
MAX_STACKS = 3000

_WAITING, _SKIPPED = FIXED_PLACES.index(WAITING), FIXED_PLACES.index(SKIPPED)
_Stacks = dict[tuple[int, ...], list[float]]


class _Spent:
    """One side's seconds for a call, by place, in each stretch of the run."""

    def __init__(self, times: OwnTimes, turns: int) -> None:
        self.times = times
        stretches = [_joined(part) for part in split(times.turns[:turns], min(turns, STRETCHES))]
        whole = _joined(stretches)
        # Where a stretch has no sample, its time is shared out as the whole run's is.
        self.stretches = [_per_call(each, each.weights or whole.weights or {0: 1}) for each in stretches]
        self.seconds = math.fsum(math.fsum(each.values()) for each in self.stretches) / len(stretches)
        self.one_sample = whole.busy / whole.calls / max(times.samples, 1)

    def of(self, place: int | None) -> list[float]:
        return [0.0 if place is None else each.get(place, 0.0) for each in self.stretches]

    def calls(self, place: int | None, kind: str) -> int | None:
        counts = self.times.calls
        if counts is None or kind not in ("python", "c"):
            return None
        return 0 if place is None else counts.get(place)


def attribute(
    before: OwnTimes,
    after: OwnTimes | None,
    *,
    baseline: str | None,
    seconds: float,
    cycles: float | None,
    margin: float = 0.01,
    ratio: float | None = None,
) -> Profile:
    """`ratio`, and the baseline's `seconds` and `cycles`, are the timing's. Each side needs two turns."""
    sides = [before, after or before]
    old, new = (_Spent(side, min(len(each.turns) for each in sides)) for side in sides)
    whole = max(old.seconds, 1e-15)
    pairs = match_places(*(side.places for side in sides))
    stacks = _stacks([old, new], pairs, whole)
    looked_at = sum(any(old.of(a)) or any(new.of(b)) for a, b in pairs)
    chance = MISS / max(looked_at, 1)
    # A function that no sample met may still have had this much of the time.
    unseen = -math.log(2 * chance) * max(old.one_sample, new.one_sample) / whole
    busy = 1 - _mean(old.of(_WAITING)) / whole
    rows = []
    for a, b in pairs:
        place = before.places[a or 0] if b is None else sides[1].places[b]
        was, now = old.of(a), new.of(b)
        share_before, share_after = _mean(was) / whole, _mean(now) / whole
        observed = [Observation(x if after else 0, y) for x, y in zip(was, now, strict=True)]
        change, low, _ = (end / whole for end in difference(observed, chance))
        luck = LAYOUT_LUCK * min(share_before, share_after) if after else 0
        half = math.hypot(change - low, luck, UNEVEN_DISTURBANCE * change, 0 if place == WAITING else unseen)
        # If samples slowed all the code but this, its true share is larger by as much.
        undisturbed = change * (1 + before.disturbance * (place != WAITING))
        calls = old.calls(a, place.kind), new.calls(b, place.kind)
        # One sample of a rare path is no reason to call a function new.
        only = "new" if a is None and calls[1] else "removed" if b is None and calls[0] else None
        stands_out = after and abs(change) > max(half, margin)
        rows.append(
            FunctionChange(
                name=place.name,
                kind=place.kind,
                file=place.file,
                line=place.line,
                change=change,
                low=max(min(change, undisturbed) - half, -math.inf if after else 0),
                high=min(max(change, undisturbed) + half, math.inf if after else 1),
                before=share_before,
                after=share_after,
                seconds=change * seconds,
                cycles=change * cycles / busy if cycles and busy > 0 and place != WAITING else None,
                calls_before=calls[0],
                calls_after=calls[1],
                only=only,  # type: ignore[arg-type]
                verdict=("slower" if change > 0 else "faster") if stands_out else None,
            )
        )
    totals = total_shares(stacks, len(rows))
    rows = [replace(row, total_change=b - a * bool(after)) for row, (a, b) in zip(rows, totals, strict=True)]
    grown, drift = _whole_change(old, new, whole)
    slower = ratio > 1 if ratio else grown > 0
    # Where the samples show less of a change than the timing, a function can't show more.
    sought = min(grown, ratio - 1, key=abs) if ratio and (ratio - 1) * grown > 0 else (ratio or 1 + grown) - 1

    def is_clear(was: float, now: float) -> bool:
        sampling = math.sqrt(2 * unseen * (was + now) * max(1 - was, 0))
        noise = math.hypot(drift * was, LAYOUT_LUCK * was, sampling, unseen)
        return abs(now - was) > max(noise, margin)

    if after and abs(sought) > margin:
        clear = [at for at, pair in enumerate(pairs) if pair != (0, 0) and is_clear(*totals[at])]
        if (cause := find_cause(rows, stacks, totals, clear, sought, unseen)) is not None:
            rows[cause] = replace(rows[cause], cause=True, verdict="slower" if slower else "faster")
    stacks = _shortened(stacks, pairs.index((_SKIPPED, _SKIPPED)))
    rows = _with_callers(rows, stacks, paired=after is not None)
    shown = {frame for frames in stacks for frame in frames}
    shown |= {
        i for i, row in enumerate(rows) if row.before or row.after or row.calls_before or row.calls_after
    }
    order = sorted(shown, key=lambda index: (not rows[index].cause, -abs(rows[index].change), index))
    position = {index: rank for rank, index in enumerate(order)}
    return Profile(
        baseline=baseline,
        functions=[rows[index] for index in order],
        stacks=[CallStack([position[f] for f in frames], *shares) for frames, shares in stacks.items()],
        seconds=seconds,
        samples=before.samples + (after.samples if after else 0),
        notes=list(dict.fromkeys(note for side in sides for note in side.notes)),
        slower=slower if after else None,
    )


def _whole_change(old: _Spent, new: _Spent, whole: float) -> tuple[float, float]:
    """With half the width of its interval."""
    times = ([math.fsum(each.values()) for each in side.stretches] for side in (old, new))
    change, low, _ = difference(list(map(Observation, *times)), MISS)
    return change / whole, (change - low) / whole


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _joined(turns: Sequence[TurnTimes]) -> TurnTimes:
    whole = TurnTimes(0, 0, 0, {})
    for turn in turns:
        whole.absorb(turn)
    return whole


def _per_call(stretch: TurnTimes, weights: dict[int, float]) -> dict[int, float]:
    scale = stretch.busy / stretch.calls / math.fsum(weights.values())
    return {place: w * scale for place, w in weights.items()} | {_WAITING: stretch.waiting / stretch.calls}


def _stacks(sides: Sequence[_Spent], pairs: Sequence[tuple[int | None, int | None]], whole: float) -> _Stacks:
    """Scaled so that those which end in a function add up to its share. Frames are indexes of `pairs`."""
    stacks: _Stacks = defaultdict(lambda: [0.0, 0.0])
    rows = [{pair[side]: index for index, pair in enumerate(pairs)} for side in range(2)]
    for number, (side, row) in enumerate(zip(sides, rows, strict=True)):
        sampled = [*(side.times.stacks or [((0,), 1)]), ((0, _WAITING), 1)]
        totals: dict[int, float] = defaultdict(float)
        for frames, weight in sampled:
            totals[frames[-1]] += weight
        shares = {place: _mean(side.of(place)) / whole for place in totals}
        for frames, weight in sampled:
            if share := shares[frames[-1]] * weight / totals[frames[-1]]:
                stacks[tuple(row[frame] for frame in frames)][number] += share
    return stacks


def _shortened(stacks: _Stacks, skipped: int) -> _Stacks:
    for frames in sorted(stacks, key=lambda frames: -max(stacks[frames]))[MAX_STACKS:]:
        if len(frames) > 3:
            short = stacks[frames[0], skipped, frames[-1]]
            short[:] = map(sum, zip(short, stacks.pop(frames), strict=True))
    return stacks


def _with_callers(rows: list[FunctionChange], stacks: _Stacks, *, paired: bool) -> list[FunctionChange]:
    under: dict[int, Counter[int]] = defaultdict(Counter)
    for frames, (before, after) in stacks.items():
        if rows[frames[-1]].kind in ("c", "native"):
            caller = next(frame for frame in reversed(frames) if rows[frame].kind == "python")
            under[frames[-1]][caller] += after - before * paired  # type: ignore[assignment]
    for index, changes in under.items():
        row = rows[index]
        caller_row = rows[(min if row.change < 0 else max)(changes, key=changes.__getitem__)]
        if caller_row.file:
            where = caller_row if row.kind == "c" else row
            rows[index] = replace(row, caller=caller_row.name, file=where.file, line=where.line)
    return rows
