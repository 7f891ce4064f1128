"""Gives names to what a sampler saw."""

import gc
import os
import time
import zlib
from functools import lru_cache
from types import CodeType, FunctionType

import truecycles
from truecycles.analysis.call_trace import CallTrace
from truecycles.analysis.stack_sampling import DEEPEST, Sighting
from truecycles.analysis.symbols import Libraries
from truecycles.results.labels import encodable
from truecycles.results.profiles import COLLECTOR, FIXED_PLACES, SKIPPED, TARGET, Place
from truecycles.targets.loops import is_loop

_OUR_FOLDER = os.path.dirname(truecycles.__file__) + os.sep
_SEARCH_SHARE = 0.05
_REMEMBERED = 20_000


class Places:
    """One side's functions, each with an index. An address counts only if a code object held here has it."""

    def __init__(self) -> None:
        self.codes: dict[int, CodeType] = {}
        self.trace = CallTrace(self.codes)
        self.indexes = {place: index for index, place in enumerate(FIXED_PLACES)}
        self._libraries = Libraries()
        self._searched_for: set[int] = set()
        self._next_search = 0.0
        remembered = lru_cache(_REMEMBERED)
        self._python, self._frames = remembered(self._python_place), remembered(self._python_frames)
        self._c, self._native = remembered(self._c_place), remembered(self._native_place)

    def stack(self, seen: Sighting) -> tuple[int, ...]:
        """Outermost first."""
        frames = self._frames(seen.codes)
        if seen.collecting:
            return (*frames, self.indexes[COLLECTOR])
        called = self._c(seen.codes[0], seen.offset) if seen.codes else ()
        native, named = self._native(seen.native) if seen.native else ((), False)
        return frames + called + (native if named or not called else ())

    def counts(self) -> dict[int, int] | None:
        """The calls of each place in the traced call."""
        if self.trace.problem:
            return None
        counts = {index: 0 for place, index in self.indexes.items() if place.kind == "python" and place.file}
        for function, count in self.trace.counts.items():
            index = self._index(Place(function, "c")) if isinstance(function, str) else self._python(function)
            if index:
                counts[index] = counts.get(index, 0) + count
        return counts

    def _index(self, place: Place) -> int:
        return self.indexes.setdefault(place, len(self.indexes))

    def _python_frames(self, codes: tuple[int, ...]) -> tuple[int, ...]:
        if missing := {*codes} - self.codes.keys() - self._searched_for:
            self._search(missing)
        frames = []
        for index in (self._python(address) for address in codes if address in self.codes):
            if index == 0:  # further out there is only an event loop
                break
            frames += [index] if index else []
        else:
            frames += [self.indexes[SKIPPED]] * (len(codes) == DEEPEST)
        return (self.indexes[TARGET], *reversed(frames))

    def _python_place(self, address: int) -> int | None:
        code = self.codes[address]
        if is_loop(code):
            return self.indexes[TARGET]
        if code.co_filename.startswith(_OUR_FOLDER):
            return None
        name, file = map(encodable, (code.co_qualname.removeprefix("loop.<locals>."), code.co_filename))
        digest = zlib.crc32(code.co_code + ascii(code.co_names).encode())
        return self._index(Place(name, "python", file, max(code.co_firstlineno, 0), digest))

    def _c_place(self, address: int, offset: int) -> tuple[int, ...]:
        code = self.codes.get(address)
        name = code and self._python(address) is not None and self.trace.c_function_at(code, offset)
        return (self._index(Place(encodable(name), "c")),) if name else ()

    def _native_place(self, address: int) -> tuple[tuple[int, ...], bool]:
        if not (found := self._libraries.find(address)):
            return (), False
        path, name = encodable(found[0]), found[1]
        return (self._index(Place(name or f"({os.path.basename(path)})", "native", path)),), bool(name)

    def _search(self, missing: set[int]) -> None:
        """For code that the traced call did not reach. Some is never found, such as a finished `eval`'s."""
        if (started := time.monotonic()) < self._next_search:
            return
        pending = [each.__code__ for each in gc.get_objects() if type(each) is FunctionType]
        while pending:
            if id(code := pending.pop()) not in self.codes:
                self.codes[id(code)] = code
                pending += [value for value in code.co_consts if type(value) is CodeType]
        self._searched_for |= missing
        self._next_search = started + (time.monotonic() - started) / _SEARCH_SHARE
