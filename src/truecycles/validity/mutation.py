"""Tells a target that spoils its own input from one that fills an output or draws from a stream."""

import sys
from types import GeneratorType

from truecycles.targets.inputs import Watched
from truecycles.targets.peeking import attribute
from truecycles.validity.snapshot import Aspect, Snapshot, differing, take_snapshot

_DATA = (Aspect.CONTENTS, Aspect.BUFFER)
_SHARED_GENERATORS = {"random": "_inst", "numpy.random.mtrand": "_rand"}


class MutationWatch:
    """Compares snapshots from before the first call, after it, after the run, and after one call more."""

    def __init__(self, watched: Watched) -> None:
        self._watched = watched
        self._names = dict.fromkeys(watched.objects, "") | {
            label: origin.name for label, origin in watched.origins.items()
        }
        self._reset = {label for label, name in self._names.items() if name in watched.usage.overwritten}
        self._snapshots: list[Snapshot] = []
        self.look()

    def look(self) -> None:
        """Take the next snapshot."""
        origins, objects = self._watched.origins, self._watched.objects
        # Outputs go first, to claim their parts. Then attributes, whose labels say more than their owners'.
        order = sorted(objects, key=lambda label: (label not in self._reset, -label.count(".")))
        inputs = {label: origins[label].read() if label in origins else objects[label] for label in order}
        shared = {m: attribute(sys.modules.get(m), name) for m, name in _SHARED_GENERATORS.items()}
        snapshot = take_snapshot(inputs, self._watched.usage.overwritten)
        self._snapshots.append(snapshot | take_snapshot(shared))

    def holds(self, value: object) -> bool:
        return any(value is each for each in self._watched.objects.values())

    def touched(self) -> bool:
        """Whether the first call changed an input or drew from one."""
        return any(self._moved(label, 0, 1, *_DATA, Aspect.PLACE) for label in self._names)

    def stirred(self) -> bool:
        """Whether anything at all has changed since before the first call."""
        return any(self._snapshots[0] != later for later in self._snapshots[1:])

    def draws(self, aspect: Aspect = Aspect.RANDOM) -> bool:
        """Whether it draws from a random generator or, with `Aspect.PLACE`, from an iterator."""
        labels = [*self._names, *_SHARED_GENERATORS]
        # NumPy's generator may be made by the first call.
        return any(self._moved(label, moment, -1, aspect) for label in labels for moment in (0, 1))

    def settled(self) -> list[str]:
        """The inputs in which something changed at the first call, and nothing since."""
        aspects = *_DATA, Aspect.STATE, Aspect.PLACE
        return [
            label
            for label in self._names
            if label not in self._reset
            and self._moved(label, 0, 1, *aspects)
            and not self._moved(label, 1, -1, *aspects)
        ]

    def mutated(self, rivals: "list[MutationWatch]", *, same_result: bool) -> list[str]:
        """The labels of the inputs that it spoils."""
        found = []
        for label, value in self._watched.objects.items():
            # What the run did to a shared input may be a rival's doing.
            since = 2 if any(rival.holds(value) for rival in rivals) else 1
            spoilt = label not in self._reset and (
                self._rewritten(label, since) or self._drained(label, same_result)
            )
            if spoilt or self._grows(label, since) or self._emptied(label):
                found.append(label)
        return found

    def _moved(self, label: str, first: int, last: int, *aspects: Aspect) -> set[int]:
        return differing(self._snapshots[first], self._snapshots[last], label, *aspects)

    def _at(self, moment: int, label: str, aspect: Aspect) -> dict[int, int]:
        return self._snapshots[moment].get((label, aspect), {})

    def _grows(self, label: str, since: int) -> bool:
        sizes = [self._at(moment, label, Aspect.SIZE) for moment in range(len(self._snapshots))]
        steps = [(0, 1), *((moment, moment + 1) for moment in range(since, len(sizes) - 1))]
        paths = self._moved(label, 0, 1, Aspect.SIZE)
        if len(sizes) < 4:  # a library's cache may take a few calls to fill
            paths &= self._at(0, label, Aspect.CONTENTS).keys()
        return len(steps) > 1 and any(
            all(sizes[a].get(path, sys.maxsize) < sizes[b].get(path, 0) for a, b in steps) for path in paths
        )

    def _emptied(self, label: str) -> bool:
        return 0 in self._moved(label, 0, 1, Aspect.SIZE) and not self._at(1, label, Aspect.SIZE)[0]

    def _rewritten(self, label: str, since: int) -> bool:
        if any(
            self._moved(label, moment - 1, moment, *_DATA)
            for moment in range(since + 1, len(self._snapshots))
        ):
            return True
        # It changed once and no more, as both an output and a sorted input do.
        blank = self._at(0, label, Aspect.BLANK)
        changed = {path for path in self._moved(label, 0, 1, *_DATA) if not blank.get(path)}
        usage = self._watched.usage
        reordered = self._at(1, label, Aspect.TOTAL).keys() - self._moved(label, 0, 1, Aspect.TOTAL)
        if not changed or changed & (reordered | self._moved(label, 0, 1, Aspect.SIZE)):
            return bool(changed)
        passed = self._names[label] in usage.passed
        if changed <= self._at(0, label, Aspect.BUFFER).keys():
            return not (self._watched.has_output or (passed and self._has_source(label)))
        return not (passed and usage.fills_parameter and self._has_source(label))

    def _has_source(self, output: str) -> bool:
        """Whether some other array or container, left as it was, could have filled it."""
        return any(
            (self._at(0, label, Aspect.BUFFER) or self._at(0, label, Aspect.SIZE))
            and not self._moved(label, 0, 1, *_DATA)
            for label in self._names.keys() - {output}
        )

    def _drained(self, label: str, same_result: bool) -> bool:
        """Drawing from an iterator is fair. Draining it leaves nothing for later calls."""
        if not self._moved(label, 0, 1, Aspect.PLACE):
            return False
        if 0 in self._moved(label, 0, -1, Aspect.SPENT):
            return True
        if type(self._watched.objects[label]) is GeneratorType:
            return False  # it has not finished, and may stand in the same place after every item
        if len(self._snapshots) < 3 or self._moved(label, -2, -1, Aspect.PLACE, Aspect.STATE):
            return False
        # A library may rewind a file by itself, and then gives the same result each time.
        return not same_result or (
            bool(self._moved(label, 0, 1, Aspect.SPENT)) and not self._moved(label, 1, -1, Aspect.PLACE)
        )
