"""Reads the memory of buffers and of objects written in C, a small piece at a time."""

import ctypes
import math
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from truecycles.targets.peeking import MISSING, defined

_PIECE_BYTES = 2048
_WITH_STRIDES = 0x18
"""PyBUF_STRIDES. Without asking for a format, which an array of dates cannot give."""

_Sizes = ctypes.POINTER(ctypes.c_ssize_t)


class _View(ctypes.Structure):
    """Py_buffer, from the stable ABI."""

    _fields_ = (
        ("address", ctypes.c_void_p),
        ("owner", ctypes.c_void_p),
        ("length", ctypes.c_ssize_t),
        ("itemsize", ctypes.c_ssize_t),
        ("readonly", ctypes.c_int),
        ("ndim", ctypes.c_int),
        ("format", ctypes.c_void_p),
        ("shape", _Sizes),
        ("strides", _Sizes),
        ("suboffsets", _Sizes),
        ("internal", ctypes.c_void_p),
    )


# Objects go by address, since ctypes would ask an object for its `__class__`.
_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))
_has_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(("PyObject_CheckBuffer", ctypes.pythonapi))
_SLOT = type(object.__init__)


class Scan(NamedTuple):
    digest: int
    blank: bool
    """Whether it holds one value throughout, as a new output does."""
    total: int | None
    """A sum of its bytes, which a sort leaves as it was. None unless all were read."""
    cost: int
    """In pieces read."""


def is_buffer(value: object) -> bool:
    """Whether objects of its type give their memory without running Python code."""
    hooks = (defined(type(value), name) for name in ("__buffer__", "__release_buffer__"))
    return bool(_has_buffer(id(value))) and all(hook is MISSING or type(hook) is _SLOT for hook in hooks)


def scan(buffer: object, pieces: int) -> Scan | None:
    """From all of a buffer, or from about that many evenly spread pieces."""
    view = _View()
    try:
        _get_buffer(id(buffer), ctypes.addressof(view), _WITH_STRIDES)
    except Exception:  # noqa: BLE001 (each exporter refuses in its own way)
        return None
    try:
        shape = view.shape[: view.ndim] if view.shape else []
        digest, blank, cost, first = hash((view.length, *shape)), True, 0, b""
        total, unread = 0, view.length
        # Read-only memory can't be changed from here, and may not be mapped.
        for start, length in () if view.readonly or not view.length else _spans(view, shape, pieces):
            piece = ctypes.string_at(view.address + start, length)
            first = first or piece[: view.itemsize]
            blank = blank and piece == (first * (length // len(first) + 1))[:length]
            digest, cost = zlib.crc32(piece, digest & 0xFFFFFFFF), cost + 1
            total, unread = zlib.adler32(piece, total) & 0xFFFF, unread - length
        return Scan(digest, blank, None if unread else total, cost)
    finally:
        _release(ctypes.addressof(view))


def fields(value: object) -> tuple[int, ...]:
    """The words of an object's own memory after its header, where a C iterator keeps its place."""
    start, end = (type.__dict__["__basicsize__"].__get__(kind) for kind in (object, type(value)))
    count = min(end - start, 2 * _PIECE_BYTES) // struct.calcsize("P")
    return struct.unpack(f"{count}P", ctypes.string_at(id(value) + start, count * struct.calcsize("P")))


def _spans(view: _View, shape: list[int], pieces: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each piece. The first and the last element are always among them."""
    run = view.itemsize
    axes: list[tuple[int, int]] = []
    for stride, extent in sorted(zip(view.strides[: view.ndim], shape, strict=True)) if view.strides else ():
        if stride == run and not axes:
            run *= extent
        elif extent > 1 and stride:
            axes.append((stride, extent))
    run = run if view.strides else view.length
    length = min(run, _PIECE_BYTES - _PIECE_BYTES % view.itemsize or _PIECE_BYTES)
    in_run = -(-run // length)
    total = in_run * math.prod(extent for _, extent in axes)
    count = min(total, pieces)
    for number in range(count):
        rest, piece = divmod(number * (total - 1) // max(count - 1, 1), in_run)
        offset = piece * length
        size = min(length, run - offset)
        for stride, extent in axes:
            rest, index = divmod(rest, extent)
            offset += index * stride
        yield offset, size
