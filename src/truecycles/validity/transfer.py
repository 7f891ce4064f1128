"""Sketches of values, carried from workers to their parent, which may have none of their libraries."""

import io
import pickle
from collections.abc import Sequence
from typing import Any

from truecycles.validity.agreement import differ
from truecycles.validity.sketches import UNKNOWN, Excerpt, Held


class _Packer(pickle.Pickler):
    def persistent_id(self, part: object) -> str | None:
        return "unknown" if part is UNKNOWN or type(part) is Held else None

    def reducer_override(self, part: Any) -> Any:
        if type(part) is not Excerpt or not hasattr(part.items, "tolist"):
            return NotImplemented
        return Excerpt, (part.shape, part.step, part.items.tolist(), next(iter(part.last.tolist()), None))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, _: object) -> object:
        return UNKNOWN


def packed(sketched: object) -> bytes:
    _Packer(file := io.BytesIO()).dump(sketched)
    return file.getvalue()


def always_differ(baselines: Sequence[bytes], candidates: Sequence[bytes]) -> bool:
    """From each side's processes. A value that varies with the process, as a set's order does, is let be."""
    old, new = ([_Unpacker(io.BytesIO(data)).load() for data in side] for side in (baselines, candidates))
    steady = not any(differ(side[0], later) for side in (old, new) for later in side[1:])
    return steady and all(map(differ, old, new))
