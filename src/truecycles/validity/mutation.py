"""Notices when a target changes its own input, by comparing fingerprints. No user method is called."""

import io
import operator
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from types import GeneratorType
from typing import Any

from truecycles.targets.inputs import Watched

_MAX_ITEMS = 50_000
"""Larger containers are sampled at even steps."""
_MAX_NESTED = 5_000
_MAX_DEPTH = 4
_MAX_BYTES = 16 * 2**20
_PIECE_BYTES = 4096
_ATOMS = {int, float, complex, bool, str, bytes, type(None)}
_CONTAINERS = (list, tuple, set, deque, dict)


class MutationWatch:
    """Create it just before a target's first call, and call `checkpoint` just after."""

    def __init__(self, watched: Watched) -> None:
        self._objects = watched.objects
        self._prints = self._fingerprints()
        # An output buffer is filled once and then stays the same.
        self.outputs = {
            name
            for name, value in self._objects.items()
            if (view := _view(value)) is not None and (watched.has_output or _is_blank(view))
        }
        self.at_first_call: dict[str, object] = {}

    def checkpoint(self) -> None:
        self.at_first_call = {
            name: value for name, value in self.changes().items() if name not in self.outputs
        }

    def changes(self) -> dict[str, object]:
        """The objects that changed since the last look, by name."""
        before, self._prints = self._prints, self._fingerprints()
        return {name: value for name, value in self._objects.items() if before[name] != self._prints[name]}

    def _fingerprints(self) -> dict[str, int]:
        return {name: _Fingerprinter().of(value, 0) for name, value in self._objects.items()}


def find_mutations(watches: Sequence[MutationWatch]) -> list[list[str]]:
    """After the run, what each target changed. None is blamed for what another did to a shared input."""
    blamed = {id(value) for watch in watches for value in watch.at_first_call.values()}
    found = []
    for watch in watches:
        later = [name for name, value in watch.changes().items() if id(value) not in blamed]
        # Rivals that write to one output buffer overwrite each other's results.
        found.append(
            [*watch.at_first_call, *(n for n in later if len(watches) == 1 or n not in watch.outputs)]
        )
    return found


class _Fingerprinter:
    def __init__(self) -> None:
        self._nested_left = _MAX_NESTED

    def of(self, value: object, depth: int) -> int:
        if type(value) in _ATOMS:
            return hash(value) if value == value else 0  # a NaN hashes by identity
        if depth > _MAX_DEPTH or self._nested_left <= 0:
            return id(value)
        self._nested_left -= 1
        if base := next((kind for kind in _CONTAINERS if issubclass(type(value), kind)), None):
            return self._of_container(base, value, depth)
        if isinstance(value, Iterator):
            return hash((id(value), _is_spent(value)))
        view = _view(value)
        return id(value) if view is None else hash((view.shape, *map(zlib.crc32, _pieces(view))))

    def _of_container(self, base: Any, value: Any, depth: int) -> int:
        length = base.__len__(value)
        step = 1 + length // (_MAX_ITEMS if depth == 0 else _MAX_ITEMS // 100)
        parts: list[Any] = [dict.keys(value), dict.values(value)] if base is dict else [base.__iter__(value)]
        # Taken in one step each, which another thread cannot disturb.
        items = [item for part in parts for item in list(islice(part, 0, None, step))]
        prints = [self.of(item, depth + 1) for item in items]
        return hash((length, *(sorted(prints) if base is set else prints)))


def _is_spent(iterator: Any) -> bool:
    """Drawing from an iterator is fair. Draining it leaves nothing for the next call."""
    if isinstance(iterator, GeneratorType):
        return iterator.gi_frame is None
    if type(iterator) in (io.StringIO, io.BytesIO):
        return bool(iterator.closed or iterator.tell() >= len(iterator.getvalue()))
    return type(iterator).__module__ == "builtins" and not _length_hint(iterator)


def _length_hint(iterator: object) -> int:
    try:
        return operator.length_hint(iterator, 1)
    except OverflowError:
        return 1


def _view(value: Any) -> memoryview | None:
    try:
        return memoryview(value)
    except (TypeError, ValueError, BufferError):
        return None


def _pieces(view: memoryview) -> Iterable[bytes | memoryview]:
    """The buffer's bytes, or evenly spread pieces of a large one."""
    if not view.nbytes:
        return []
    if view.c_contiguous:
        flat = view.cast("B")
        step = _PIECE_BYTES * (1 + view.nbytes // _MAX_BYTES)
        return (flat[start : start + _PIECE_BYTES] for start in range(0, view.nbytes, step))
    return [view[:: 1 + view.nbytes // _MAX_BYTES].tobytes()]


def _is_blank(view: memoryview) -> bool:
    return not any(bytes(piece).strip(b"\0") for piece in _pieces(view))
