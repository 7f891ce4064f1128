"""What a worker does with a benchmark's track: take turns, or measure its memory."""

from pathlib import Path
from typing import Any

from truecycles.analysis.memory import EXACT_COUNT, memory_use
from truecycles.analysis.memory_lines import allocators
from truecycles.analysis.memory_trace import Untraceable, memray_missing
from truecycles.gate.messages import RunTest
from truecycles.gate.sides.paths import in_tree
from truecycles.sampling.driven import Driven
from truecycles.sampling.track import Track
from truecycles.stats.memory_gating import MemorySample
from truecycles.workers.serving import Parent

_WARM_UP_SECONDS = 0.01


class OrderPacer:
    """The `Pacer` for one order: the parent's turns, or with `memory` none."""

    compares_values = False
    memory: MemorySample | str | None = None

    def __init__(self, parent: Parent, order: RunTest, root: Path) -> None:
        self._parent, self.order, self._root = parent, order, root

    @property
    def inspects(self) -> bool:
        return self.order.inspect

    def serve(self, contender: Any) -> None:
        if self.order.memory:
            self.memory = _sample_memory(contender, self._root)
        else:
            self._parent.serve(contender)


def _sample_memory(track: Track, root: Path) -> MemorySample | str:
    """The figures, or why there are none."""
    driven = isinstance(track.target, Driven)
    if reason := EXACT_COUNT if track.exact else None if driven else memray_missing():
        return reason
    track.warm_up(_WARM_UP_SECONDS)
    names: dict[str, str | None] = {}

    def own(file: str) -> str | None:
        return names[file] if file in names else names.setdefault(file, in_tree(Path(file), root))

    try:
        use, _ = memory_use(track.target, collects=True)
        return MemorySample(use, [] if driven else allocators(track.target, own, use.retained or 0))
    except Untraceable as error:
        return str(error)
