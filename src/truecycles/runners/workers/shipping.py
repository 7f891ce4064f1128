"""Pickles a recipe for another process, with its lambdas, closures and ctypes functions."""

import ctypes
import dataclasses
import io
import operator
import os
import pickle
import re
from _ctypes import CFuncPtr
from typing import Any

from truecycles.errors import InputError
from truecycles.targets.fresh import Pool
from truecycles.targets.native import Native
from truecycles.targets.recipes import Recipe, one_each


def packed_recipe(recipe: Recipe) -> bytes:
    """Of `globals`, only the names that the code mentions travel."""
    options = recipe.options
    code = [*recipe.code, options.setup or "", options.fresh or "", options.wait or ""]
    texts = [item for item in code if isinstance(item, str)]
    if options.globals is not None:
        words = sorted({*re.findall(r"\w+", " ".join(texts))} & options.globals.keys())
        options = dataclasses.replace(options, globals={word: options.globals[word] for word in words})
    recipe = recipe._replace(options=options)
    if len(texts) == len(code) and not options.globals and recipe.make is one_each:
        return pickle.dumps(recipe)
    import cloudpickle

    class Packer(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            return _reduced(value) or super().reducer_override(value)

    file = io.BytesIO()
    try:
        Packer(file).dump(recipe)
    except Exception as error:  # noqa: BLE001 (any object's own code may run)
        raise InputError(
            f"simulate runs the code in a new process, and cannot send it there: {error}. Make that object "
            "in a `setup` string and pass a statement, or use a test and `pytest --truecycles-simulate`"
        ) from None
    return file.getvalue()


def _reduced(value: Any) -> Any:
    kind = type(value)
    if kind is Native:
        return Native, value.made_from
    if kind is Pool:
        return Pool, value.made_from
    if issubclass(kind, ctypes.CDLL):  # its functions keep their declared types
        functions = {name: each for name, each in vars(value).items() if isinstance(each, CFuncPtr)}
        name = value._name and (os.path.abspath(value._name) if os.sep in str(value._name) else value._name)
        return kind, (name,), functions
    if issubclass(kind, CFuncPtr):
        holds_lock = bool(value._flags_ & ctypes._FUNCFLAG_PYTHONAPI)  # type: ignore[attr-defined]
        return _c_function, (*_home(value), holds_lock, value.restype, value.argtypes, value.errcheck)
    if issubclass(kind, type) and issubclass(value, ctypes._Pointer):
        return ctypes.POINTER, (value._type_,)
    if issubclass(kind, type) and issubclass(value, ctypes.Array):
        return operator.mul, (value._type_, value._length_)
    return None


def _home(function: Any) -> tuple[str, str]:
    """The library that holds it, and its name there."""
    found = (ctypes.c_char_p * 4)()  # Dl_info: the file, its address, the symbol and its address
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), found)
    library, name = found[0], getattr(function, "__name__", None) or found[2]
    if not (library and name and os.path.exists(library)):
        raise pickle.PicklingError("a C function is in no library's file")
    return os.path.abspath(os.fsdecode(library)), os.fsdecode(name)


def _c_function(library: str, name: str, holds_lock: bool, restype: Any, argtypes: Any, check: Any) -> Any:
    function = (ctypes.PyDLL if holds_lock else ctypes.CDLL)(library)[name]
    function.restype = restype
    for attribute, value in ("argtypes", argtypes), ("errcheck", check):
        if value is not None:
            setattr(function, attribute, value)
    return function
