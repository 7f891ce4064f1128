"""Which modules made an import slower."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from truecycles.results.findings import MOST_NAMED, SMALLEST_NAMED, ImportChange
from truecycles.stats.intervals import median_interval


class ModuleTime(NamedTuple):
    name: str
    importer: str | None
    seconds: float
    """Without the modules that it imports."""


def dearer_modules(pairs: Sequence[Sequence[Sequence[ModuleTime]]], ratio: float) -> list[ImportChange]:
    """From pairs of runs, of an import that has slowed by that ratio.

    A new module stands for all the new ones that it brings in.
    """
    importers = {each.name: each.importer for each in pairs[0][1]}
    known = {each.name for before, _ in pairs for each in before}

    def blamed(name: str) -> str:
        importer = importers.get(name)
        return blamed(importer) if name not in known and importer and importer not in known else name

    times, wholes = defaultdict[str, list[list[float]]](lambda: [[0, 0] for _ in pairs]), []
    for number, pair in enumerate(pairs):
        old, new = ({each.name: each.seconds for each in run} for run in pair)
        # The two runs met different noise, which the modules that they share show.
        shared = [new[name] / seconds for name, seconds in old.items() if seconds and new.get(name)]
        speed = median(shared) if len(shared) > MOST_NAMED else 1
        wholes.append(sum(old.values()))
        for name, seconds in new.items():
            times[blamed(name)][number][0] += old.get(name, 0)
            times[blamed(name)][number][1] += seconds / speed
    least, changes = SMALLEST_NAMED * (ratio - 1) * median(wholes), []
    for name, own in times.items():
        growth, low, _ = median_interval([after - before for before, after in own], 0.99)
        if growth > least and (low > 0 or name not in known):
            before = median(before for before, _ in own)
            changes.append(
                ImportChange(name, importers.get(name), name not in known, before, before + growth)
            )
    return sorted(changes, key=lambda change: change.before - change.after)[:MOST_NAMED]
