"""Reads the address and declared types of a ctypes, cffi or numba function."""

import ctypes
import sys
from _ctypes import CFuncPtr
from dataclasses import dataclass
from typing import Any, Literal

from truecycles.errors import InputError

Kind = Literal["signed", "unsigned", "bool", "float", "pointer", "void"]

# The letters are those of the struct module, which ctypes and buffers share.
_KINDS: dict[str, Kind] = {
    **dict.fromkeys("bhilqn", "signed"),
    **dict.fromkeys("BHILQNc", "unsigned"),
    **dict.fromkeys("fd", "float"),
    **dict.fromkeys("PzZO", "pointer"),
    "?": "bool",
}


@dataclass(frozen=True)
class CType:
    name: str
    kind: Kind
    size: int
    item: "CType | None" = None
    """What a pointer points to, if that is a number."""
    declared: Any = None
    """The ctypes or cffi type itself."""


VOID = CType("void", "void", 0)


@dataclass(frozen=True)
class Signature:
    name: str
    address: int
    parameters: tuple[CType, ...] | None
    """None for a ctypes function without `argtypes`."""
    returns: CType


def is_native_function(function: object) -> bool:
    return isinstance(function, CFuncPtr) or _is_cfunc(function) or _cffi_function_type(function) is not None


def signature_of(function: Any) -> Signature:
    if isinstance(function, CFuncPtr):
        signature = _from_ctypes(function, getattr(function, "__name__", "native function"))
    elif _is_cfunc(function):
        signature = _from_ctypes(function.ctypes, function.__name__)
    elif declared := _cffi_function_type(function):
        signature = _from_cffi(function, declared)
    else:
        raise TypeError(
            f"native() takes a ctypes, cffi or numba cfunc function, not {type(function).__name__}"
        )
    if not signature.address:
        raise InputError("the function pointer is null")
    return signature


def kind_of_letter(letter: str) -> Kind | None:
    return _KINDS.get(letter)


def ctypes_type(declared: Any) -> CType:
    name = getattr(declared, "__name__", repr(declared))
    if isinstance(declared, type):
        target = getattr(declared, "_type_", None)
        if issubclass(declared, ctypes._Pointer | ctypes.Array):
            return CType(name, "pointer", ctypes.sizeof(ctypes.c_void_p), _ctypes_number(target), declared)
        if issubclass(declared, CFuncPtr):
            return CType(name, "pointer", ctypes.sizeof(declared), None, declared)
        if issubclass(declared, ctypes._SimpleCData) and (kind := _KINDS.get(str(target))):
            return CType(name, kind, ctypes.sizeof(declared), None, declared)
    raise _unsupported(name)


def ffi() -> Any:
    """cffi's helpers, or None if nobody has imported cffi and so none of its objects exist."""
    backend = sys.modules.get("_cffi_backend")
    return backend.FFI() if backend else None


def _ctypes_number(declared: Any) -> CType | None:
    numeric = (
        isinstance(letter := getattr(declared, "_type_", None), str)
        and _KINDS.get(letter, "pointer") != "pointer"
    )
    return ctypes_type(declared) if numeric else None


def _from_ctypes(function: Any, name: str) -> Signature:
    parameters = None if function.argtypes is None else tuple(map(ctypes_type, function.argtypes))
    restype = function.restype
    if restype is ctypes.py_object:
        raise TypeError(f"{name} returns a Python object, which a C loop would leak")
    # A library's functions say c_int until told otherwise, so that declares nothing.
    undeclared = restype is ctypes.c_int and hasattr(function, "__name__")
    returns = VOID if undeclared or not isinstance(restype, type) else ctypes_type(restype)
    return Signature(name, ctypes.cast(function, ctypes.c_void_p).value or 0, parameters, returns)


def _is_cfunc(function: object) -> bool:
    return type(function).__name__ == "CFunc" and type(function).__module__.startswith("numba.")


def _cffi_function_type(function: Any) -> Any:
    helpers = ffi()
    compiled = type(getattr(function, "__self__", None)).__module__ == "_cffi_backend"
    if helpers and (compiled or isinstance(function, helpers.CData)):
        declared = helpers.typeof(function)
        return declared if declared.kind == "function" else None
    return None


def _from_cffi(function: Any, declared: Any) -> Signature:
    helpers, name = ffi(), getattr(function, "__name__", "<cdata>")
    if declared.ellipsis:
        raise TypeError("native() cannot call a variadic function")
    if not isinstance(function, helpers.CData):  # from a module that cffi compiled
        function = helpers.addressof(function.__self__, name)
    return Signature(
        "native function" if name == "<cdata>" else name,
        int(helpers.cast("uintptr_t", function)),
        tuple(map(_cffi_type, declared.args)),
        _cffi_type(declared.result),
    )


def _cffi_type(declared: Any) -> CType:
    helpers, name = ffi(), declared.cname
    if declared.kind == "void":
        return VOID
    if declared.kind in ("pointer", "function"):
        item = declared.item if declared.kind == "pointer" else None
        number = _cffi_type(item) if item and _is_cffi_number(item) else None
        return CType(name, "pointer", helpers.sizeof(declared), number, declared)
    if not _is_cffi_number(declared):
        raise _unsupported(name)
    kind: Kind = "signed"
    if name in ("float", "double"):
        kind = "float"
    elif name == "_Bool":
        kind = "bool"
    elif int(helpers.cast(declared, -1)) > 0:
        kind = "unsigned"
    return CType(name, kind, helpers.sizeof(declared), None, declared)


def _is_cffi_number(declared: Any) -> bool:
    return declared.kind in ("primitive", "enum") and not (
        declared.cname == "long double" or "omplex" in declared.cname
    )


def _unsupported(name: str) -> TypeError:
    return TypeError(f"native() passes and returns integers, floats, doubles and pointers, not {name}")
