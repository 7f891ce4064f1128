"""A bounded digest of everything that a target's inputs hold, taken without running any of their code.

Each object is known by its path from a named input, and only paths in both of two snapshots are compared.
So what a cache adds, or what a limit cut off, is never taken for a change.
"""

import gc
import io
import os
import stat
import sys
import threading
import weakref
from collections import Counter, deque
from collections.abc import Collection, Iterable
from enum import Enum, auto
from itertools import islice
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from truecycles.targets.peeking import MISSING, attribute, classes, defined, has, is_a, is_users
from truecycles.validity.memory import fields, is_buffer, scan

# One snapshot's limits, which keep it to a few milliseconds and each of its blocks under 64 KiB.
_OBJECTS = 400
_ITEMS = 12_000
_PIECES = 512
_MOST_ITEMS, _FEWEST_ITEMS = 4096, 8
_LARGEST_OPAQUE = 16_384

_KIND = 2
"""The path that says if an input is more than a number or None. Its own is 0, and its parts' are odd."""

_NUMBERS = {id(kind) for kind in (int, float, complex, bool, type(None))}
_TEXTS = {id(str), id(bytes)}
_ATOMS = _NUMBERS | _TEXTS
_SEQUENCES = (list, tuple, deque, set, frozenset)
_BUFFERED = (io.BufferedReader, io.BufferedRandom)
"""Their size is that of their buffer, and says nothing of how many objects they hold."""
_NOT_DATA = (type, ModuleType, FunctionType, MethodType, BuiltinFunctionType, CodeType, FrameType)
_NOT_OWNED: tuple[Any, ...] = (weakref.ref, *weakref.ProxyTypes, threading.Thread)


class Aspect(Enum):
    CONTENTS = auto()
    """Of containers, and of the user's objects."""
    BUFFER = auto()
    BLANK = auto()
    """Whether a buffer holds one value throughout, or a library's list nothing."""
    TOTAL = auto()
    """Of a buffer's bytes, in any order."""
    SIZE = auto()
    PLACE = auto()
    """How far an iterator, file or cursor has got."""
    SPENT = auto()
    STATE = auto()
    """Counters, flags and whatever a library keeps for itself."""
    RANDOM = auto()


Snapshot = dict[tuple[str, Aspect], dict[int, int]]
"""For each input's label and each aspect, a number for each path."""


class _Realm(Enum):
    """Whose business an object is, which follows from the objects on the way to it."""

    USER = auto()
    LIBRARY = auto()
    ITERATOR = auto()


class _Traits(NamedTuple):
    base: Any
    """The built-in container that it derives from."""
    skipped: bool
    users: bool
    buffer: bool
    iterator: bool
    random: bool
    sizer: Any


def take_snapshot(inputs: dict[str, object], overwritten: Collection[str] = ()) -> Snapshot:
    """An object that several inputs reach counts for the first. `overwritten` attributes are left out."""
    collecting = gc.isenabled()
    gc.disable()  # a collection would run finalizers, and move the next one
    try:
        return _Walk(inputs, overwritten).run()
    finally:
        if collecting:
            gc.enable()


def differing(before: Snapshot, after: Snapshot, label: str, *aspects: Aspect) -> set[int]:
    """The paths at which an input has changed."""
    pairs = [(before.get((label, aspect), {}), after.get((label, aspect), {})) for aspect in aspects]
    return {path for old, new in pairs if old != new for path in old if new.get(path, old[path]) != old[path]}


def is_spent(iterator: Any) -> bool:
    """Whether it is known to have nothing left."""
    if type(iterator) is GeneratorType:
        return not (iterator.gi_suspended or iterator.gi_running or iterator.gi_frame)
    hint = defined(type(iterator), "__length_hint__")
    # `reversed` would ask the user's sequence for its length.
    return type(hint) is MethodDescriptorType and not _wraps_users(iterator) and hint(iterator) == 0


def _wraps_users(iterator: object) -> bool:
    sized = (defined(type(part), "__len__") for part in gc.get_referents(iterator))
    return any(type(method) is FunctionType for method in sized)


class _Walk:
    def __init__(self, inputs: dict[str, object], overwritten: Collection[str]) -> None:
        self._inputs = inputs
        self._overwritten = list(islice(overwritten, 16))
        self._found: Snapshot = {}
        self._traits: dict[int, _Traits] = {}
        self._seen = {id(value) for value in inputs.values()}
        self._queue: deque[tuple[object, int, int, _Realm]] = deque()
        self._label = ""
        self._objects = self._items = self._pieces = 0

    def run(self) -> Snapshot:
        roots = {id(value): label for label, value in reversed(self._inputs.items())}
        roots = {key: label for key, label in roots.items() if id(type(self._inputs[label])) not in _ATOMS}
        # The share must not vary from one snapshot to the next, and so counts atoms too.
        room = max(_FEWEST_ITEMS, min(_MOST_ITEMS, _ITEMS // 2 // max(len(self._inputs), 1)))
        for label, value in self._inputs.items():
            self._label = label
            self._note(Aspect.CONTENTS, _KIND, id(type(value)) not in _NUMBERS)
            if id(type(value)) in _ATOMS:
                self._note(Aspect.STATE if id(type(value)) in _NUMBERS else Aspect.CONTENTS, 0, _atom(value))
            elif roots.get(id(value)) == self._label:
                self._objects += _OBJECTS // len(roots)
                self._items += _ITEMS // len(roots)
                self._pieces += _PIECES // len(roots)
                self._queue.append((value, 0, room, _Realm.USER))
                self._explore()
        return self._found

    def _explore(self) -> None:
        while self._queue and min(self._objects, self._items) > 0:
            self._objects -= 1
            try:
                self._visit(*self._queue.popleft())
            except Exception:  # noqa: BLE001 (a closed file, or a container that another thread changed)
                continue
        self._queue.clear()

    def _note(self, aspect: Aspect, path: int, number: int) -> None:
        self._found.setdefault((self._label, aspect), {})[path] = number

    def _visit(self, value: Any, path: int, room: int, realm: _Realm) -> None:
        traits = self._traits_of(value)
        if traits.base:
            self._visit_container(value, traits.base, path, room, realm)
        elif traits.buffer and not traits.iterator:
            if realm is not _Realm.ITERATOR:
                self._visit_buffer(value, path, room)
        elif not traits.skipped:
            self._visit_object(value, traits, path, room, realm)

    def _visit_buffer(self, value: object, path: int, room: int) -> None:
        if self._pieces > 0 and (found := scan(value, max(_FEWEST_ITEMS, room // 32))):
            self._pieces -= found.cost
            self._note(Aspect.BUFFER, path, found.digest)
            self._note(Aspect.BLANK, path, found.blank)
            if found.total is not None:
                self._note(Aspect.TOTAL, path, found.total)

    def _visit_container(self, value: Any, base: Any, path: int, room: int, realm: _Realm) -> None:
        length = base.__len__(value)
        if realm is _Realm.ITERATOR:
            room = _FEWEST_ITEMS
        items = _sample(value, base, length, room)
        self._items -= len(items)
        keys: Any = range(length, length + len(items))
        if base is dict:
            keys = list(map(_token, _sample(dict.keys(value), _KEYS, length, room)))
            self._items -= len(keys)
        elif base is set or base is frozenset:
            keys = list(map(id, items))
        kinds = set(map(id, map(type, items)))
        if realm is _Realm.LIBRARY and not kinds <= _ATOMS and base is not dict:
            items = [item for item in items if not is_a(item, _NOT_OWNED)]
            length, keys = len(items), range(len(items), 2 * len(items))
        if realm is not _Realm.ITERATOR:
            self._note(Aspect.SIZE, path, length)
            tokens = _tokens(items, kinds, by_identity=realm is _Realm.USER)
            if base is dict:
                digest = sum(map(hash, zip(keys, tokens, strict=True)))
            else:
                digest = sum(map(hash, zip(tokens))) if base in (set, frozenset) else hash(tuple(tokens))
            library = realm is _Realm.LIBRARY
            self._note(
                Aspect.STATE if library and base is dict else Aspect.CONTENTS, path, hash((length, digest))
            )
            if library and not length:
                self._note(Aspect.BLANK, path, True)
        if not kinds <= _ATOMS:
            share = room >> (len(items) - 1).bit_length() if items else 0
            self._enqueue(zip(keys, items, strict=True), path, share, realm)

    def _visit_object(self, value: Any, traits: _Traits, path: int, room: int, realm: _Realm) -> None:
        if traits.random:
            self._note(Aspect.RANDOM, path, hash(fields(value)))
            return
        small = is_a(value, _BUFFERED) or traits.sizer(value) <= _LARGEST_OPAQUE
        parts = _parts(value) if small else []
        self._items -= len(parts)
        if traits.iterator and realm is not _Realm.LIBRARY:
            self._note(Aspect.PLACE, path, _place(value, traits, parts))
            self._note(Aspect.SPENT, path, is_spent(value))
            realm = realm if traits.users else _Realm.ITERATOR
        elif not traits.users and realm is _Realm.USER:
            realm = _Realm.LIBRARY
        mine = traits.users and realm is _Realm.USER
        if mine and path:
            for name in self._overwritten:
                _discard(parts, attribute(value, name))
            self._items -= 4 * len(self._overwritten)
        tokens = [_token(part) for part in parts if mine or id(type(part)) in _ATOMS]
        self._note(Aspect.CONTENTS if mine and path else Aspect.STATE, path, hash(tuple(tokens)))
        if mine and not path:
            self._note(Aspect.CONTENTS, path, id(value))
        # A part is known by its place among those like it, since attributes come and go.
        kinds = [
            id(type(part)) + (id(type(part[0])) if type(part) is tuple and part else 0) for part in parts
        ]
        counts = Counter(kinds) if len(kinds) > 1 else dict.fromkeys(kinds, 1)
        left = dict(counts)
        keys = []
        for kind in kinds:
            left[kind] -= 1
            keys.append(hash((kind, counts[kind], left[kind])))
        self._enqueue(zip(keys, parts, strict=True), path, room // 2, realm)

    def _enqueue(self, parts: Iterable[tuple[int, object]], path: int, room: int, realm: _Realm) -> None:
        keys, children = [], []
        for key, part in parts:
            if id(type(part)) not in _ATOMS:
                keys.append(key)
                children.append(part)
        share = max(_FEWEST_ITEMS, room)
        for index in range(0, len(children), 1 + 2 * len(children) // _OBJECTS):
            child = children[index]
            if len(self._queue) < self._objects and id(child) not in self._seen:
                if len(self._seen) < 2 * _OBJECTS:
                    self._seen.add(id(child))
                self._queue.append((child, hash((path, keys[index], share)) | 1, share, realm))

    def _traits_of(self, value: object) -> _Traits:
        kind = type(value)
        if id(kind) not in self._traits:
            self._objects -= 2
            sizers = (members.get("__sizeof__") for members in classes(kind))
            self._traits[id(kind)] = _Traits(
                base=next((base for base in (dict, *_SEQUENCES) if issubclass(kind, base)), None),
                skipped=issubclass(kind, _NOT_DATA + _NOT_OWNED + _log_outlets()) or has(value, "cache_info"),
                users=is_users(value),
                buffer=is_buffer(value),
                iterator=has(value, "__next__"),
                random=has(value, "getrandbits") or has(value, "random_raw"),
                sizer=next(sizer for sizer in sizers if type(sizer) is MethodDescriptorType),
            )
        return self._traits[id(kind)]


_KEYS: Any = type({}.keys())


def _log_outlets() -> tuple[type, ...]:
    """What a handler keeps is output, which no later call reads."""
    return (logging.Handler,) if (logging := sys.modules.get("logging")) else ()


def _sample(value: Any, base: Any, length: int, room: int) -> list[Any]:
    """Up to `room` items: evenly spread where they can be reached at once, and otherwise from both ends."""
    if base is list or base is tuple:
        step = 1 + (length - 1) // room if length else 1
        return [*base.__getitem__(value, slice(None, None, step)), *base.__getitem__(value, slice(-1, None))]
    if base is set or base is frozenset:
        return list(base.__iter__(value)) if length <= room else []
    if base is dict:
        value = dict.values(value)
        base = type(value)
    if length <= room:
        return list(islice(base.__iter__(value), room))
    return [*islice(base.__iter__(value), room // 2), *islice(base.__reversed__(value), room // 2)]


def _parts(value: object) -> list[object]:
    """The objects that it refers to, whether it holds its attributes itself or in a dict."""
    parts = gc.get_referents(value)
    _discard(parts, type(value))
    if len(parts) == 1 and type(parts[0]) is dict and has(value, "__dict__"):
        return list(islice(parts[0].values(), _OBJECTS))
    return parts[:_OBJECTS]


def _discard(parts: list[object], unwanted: object) -> None:
    if unwanted is not MISSING and id(unwanted) in (places := list(map(id, parts))):
        del parts[places.index(id(unwanted))]


def _place(iterator: Any, traits: _Traits, parts: list[object]) -> int:
    if type(iterator) is GeneratorType:
        return hash((iterator.gi_suspended, is_spent(iterator)))
    if type(iterator) is io.FileIO:
        if not (iterator.readable() and stat.S_ISREG(os.fstat(iterator.fileno()).st_mode)):
            return 0
        return iterator.tell()
    numbers = [_atom(part) for part in parts if id(type(part)) in _NUMBERS]
    # Whether it has a part tells where it is. The part's address doesn't.
    addresses = set(map(id, parts))
    words = () if traits.users else fields(iterator)
    return hash((*(word in addresses or word for word in words), *numbers))


def _tokens(items: list[Any], kinds: set[int], *, by_identity: bool) -> Iterable[object]:
    if kinds == {id(float)}:
        return items if sum(items) == sum(items) else map(_atom, items)
    if kinds == {id(int)} and max(map(int.bit_length, items)) < 60:
        return map((2).__mul__, items)  # -1 and -2 hash alike
    if by_identity:
        return map(_token, items)
    return (_atom(item) if id(type(item)) in _ATOMS else id(type(item)) for item in items)


def _token(value: Any) -> int:
    """Atoms go by value and objects by identity. A container is judged apart, by what it holds."""
    kind = type(value)
    if id(kind) in _ATOMS:
        return _atom(value)
    return id(kind) if kind is list or kind is tuple or kind is dict else id(value)


def _atom(value: Any) -> int:
    if id(type(value)) in _TEXTS:
        return hash(value if len(value) < 256 else (len(value), value[:: len(value) // 128], value[-64:]))
    if type(value) is int:
        return hash(2 * value) if sys.getsizeof(value) < 256 else value.bit_length()
    return hash(value) if value == value else 0  # a NaN hashes by identity
