"""Checks a Python value against a C type, and turns it into the bits of a register."""

import ctypes
import operator
import struct
import sys
from _ctypes import CFuncPtr
from typing import Any

from truecycles import _core
from truecycles.errors import InputError
from truecycles.targets.signatures import CType, ctypes_type, ffi, kind_of_letter

_BYREF = type(ctypes.byref(ctypes.c_int()))
_NATIVE_ORDER = "@=" + ("<" if sys.byteorder == "little" else ">")
_ANY_POINTER = ctypes_type(ctypes.c_void_p)
_ANY_INTEGER = CType("a 64-bit integer", "signed", 8)


def infer_type(value: object) -> CType:
    """For a function without `argtypes`. Like ctypes, this won't guess between float and double."""
    if isinstance(value, ctypes._SimpleCData):
        return ctypes_type(type(value))
    if isinstance(value, float):
        raise TypeError("it could be a float or a double: set the function's argtypes")
    return _ANY_INTEGER if isinstance(value, int) else _ANY_POINTER


def to_bits(value: Any, ctype: CType, pinned: list[object]) -> int:
    """`pinned` receives whatever must stay alive and in place while the bits are in use."""
    if ctype.kind == "pointer":
        address = _address(value, ctype, pinned)
        if not address:
            raise InputError("it is a null pointer")
        return address
    if isinstance(value, ctypes._SimpleCData):
        value = value.value
    if ctype.kind == "float":
        if not hasattr(value, "__float__") or getattr(value, "ndim", None):
            raise _mismatch(value, ctype)
        return int.from_bytes(struct.pack("<f" if ctype.size == 4 else "<d", float(value)), "little")
    if isinstance(value, bytes) and len(value) == ctype.size == 1:
        return value[0]
    if not hasattr(value, "__index__") or getattr(value, "ndim", None):
        raise _mismatch(value, ctype)
    number, bits = operator.index(value), 1 if ctype.kind == "bool" else 8 * ctype.size
    lowest = -(2 ** (bits - 1)) if ctype.kind == "signed" else 0
    if not lowest <= number < (2**64 if ctype is _ANY_INTEGER else lowest + 2**bits):
        raise OverflowError(f"{number} does not fit {ctype.name}")
    return number


def from_bits(bits: int, ctype: CType) -> object:
    """A returned number, or None for void and for pointers, which say nothing about the result."""
    if ctype.kind in ("void", "pointer"):
        return None
    data = bits.to_bytes(8, "little")[: ctype.size]
    if ctype.kind == "float":
        return struct.unpack("<f" if ctype.size == 4 else "<d", data)[0]
    return int.from_bytes(data, "little", signed=ctype.kind == "signed")


def _address(value: Any, ctype: CType, pinned: list[object]) -> int:
    pinned.append(value)
    helpers = ffi()
    if ctype.declared is ctypes.py_object:
        return id(value)
    if value is None:
        return 0
    if isinstance(value, int) and ctype.declared is ctypes.c_void_p and 0 <= value < 2**64:
        return value
    if helpers and isinstance(value, helpers.CData):
        return _cffi_address(value, ctype)
    if isinstance(value, _BYREF | ctypes._Pointer | CFuncPtr | ctypes.c_void_p | ctypes.c_char_p):
        _let_ctypes_check(value, ctype)
        return ctypes.cast(value, ctypes.c_void_p).value or 0
    if isinstance(ctype.declared, type) and not _takes_any_buffer(ctype):
        _let_ctypes_check(value, ctype)
    try:
        view = memoryview(value)
    except TypeError:
        raise _mismatch(value, ctype) from None
    _check_buffer(view, ctype)
    pinned.append(view)  # which stops a bytearray from being resized
    return _core.buffer_address(view)


def _takes_any_buffer(ctype: CType) -> bool:
    """Others, such as NumPy's ndpointer and pointers to structures, have rules of their own."""
    return bool(ctype.item) or ctype.declared in (ctypes.c_void_p, ctypes.c_char_p)


def _let_ctypes_check(value: object, ctype: CType) -> None:
    if not isinstance(ctype.declared, type):
        raise _mismatch(value, ctype)
    ctype.declared.from_param(value)  # type: ignore[attr-defined]


def _cffi_address(value: Any, ctype: CType) -> int:
    helpers = ffi()
    if helpers.typeof(value).kind not in ("pointer", "array", "function") or isinstance(ctype.declared, type):
        raise _mismatch(value, ctype)
    backend = sys.modules["_cffi_backend"]
    backend.newp(backend.new_pointer_type(ctype.declared), value)  # raises unless C would convert it
    return int(helpers.cast("uintptr_t", value))


def _check_buffer(view: memoryview, ctype: CType) -> None:
    if not view.c_contiguous:
        raise InputError("the buffer is not C-contiguous")
    item = ctype.item
    if item is None or item.size == view.itemsize == 1:
        return
    if view.itemsize != item.size or kind_of_letter(view.format.lstrip(_NATIVE_ORDER)) != item.kind:
        raise TypeError(f"expected a buffer of {item.name}, not one of format {view.format!r}")


def _mismatch(value: object, ctype: CType) -> TypeError:
    return TypeError(f"expected {ctype.name}, not {type(value).__name__}")
