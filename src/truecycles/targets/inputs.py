"""Finds the objects that a target reaches by name: its arguments, closure cells and globals."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from types import BuiltinMethodType, CodeType, FunctionType, MethodType, MethodWrapperType, ModuleType
from typing import Any

_MAX_FUNCTIONS = 32
_CONSTANT_RETURN = {"RESUME", "NOP", "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_VALUE", "RETURN_CONST"}


@dataclass
class Watched:
    objects: dict[str, object] = field(default_factory=dict)
    """By the name that a warning would use."""
    has_output: bool = False
    """Whether a buffer may be an output: the code passes `out=`, or is a C function."""


def named_by_code(code: CodeType, namespace: dict[str, Any], bound: Mapping[str, object]) -> Watched:
    finder = _Finder(namespace)
    finder.add_all(bound)
    finder.add_globals(code, namespace)
    return finder.finish()


def reached_by_callable(function: object) -> Watched:
    finder = _Finder(None)
    finder.add("the target", function)
    return finder.finish()


def returns_constant(code: CodeType) -> bool:
    return all(instruction.opname in _CONSTANT_RETURN for instruction in dis.get_instructions(code))


class _Finder:
    """Follows the user's own functions, but not a library's, whose caches are its own business."""

    def __init__(self, home: dict[str, Any] | None) -> None:
        self._watched = Watched()
        self._home = home
        self._seen: dict[int, object] = {}
        self._attributes: set[str] = set()
        self._functions = 0

    def add(self, name: str, value: object) -> None:
        if id(value) in self._seen or isinstance(value, ModuleType | type):
            return
        self._seen[id(value)] = value
        if isinstance(value, functools.partial):
            self.add(name, value.func)
            for position, argument in enumerate(value.args, 1):
                self.add(f"argument {position}", argument)
            self.add_all(value.keywords)
            self._watched.has_output |= "out" in value.keywords
        elif isinstance(value, MethodType | BuiltinMethodType | MethodWrapperType):
            self.add(f"the {type(value.__self__).__name__} that {value.__name__} is bound to", value.__self__)
            if isinstance(value, MethodType):
                self.add(name, value.__func__)
        elif isinstance(value, FunctionType):
            self._add_function(value)
        else:
            while name in self._watched.objects:
                name += "'"
            self._watched.objects[name] = value
            if isinstance(call := inspect.getattr_static(type(value), "__call__", None), FunctionType):
                self.add(name, call)

    def add_globals(self, code: CodeType, namespace: Mapping[str, object]) -> None:
        for part in _with_nested(code):
            self._attributes.update(part.co_names)
            self._watched.has_output |= any(isinstance(c, tuple) and "out" in c for c in part.co_consts)
            loaded = {
                i.argval for i in dis.get_instructions(part) if i.opname in ("LOAD_GLOBAL", "LOAD_NAME")
            }
            self.add_all({name: namespace[name] for name in sorted(loaded) if name in namespace})

    def finish(self) -> Watched:
        """Add the attributes that the code names, as in `self.rows.sort()`."""
        for name, owner in list(self._watched.objects.items()):
            for attribute in sorted(self._attributes):
                value = inspect.getattr_static(owner, attribute, None)
                if inspect.ismemberdescriptor(value):
                    value = getattr(owner, attribute, None)
                if not (callable(value) or inspect.isdatadescriptor(value)):
                    self.add(
                        f"`{name.strip('`')}.{attribute}`" if name[0] == "`" else f"`{attribute}`", value
                    )
        return self._watched

    def add_all(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            self.add(f"`{name}`", value)

    def _add_function(self, function: FunctionType) -> None:
        if self._functions == _MAX_FUNCTIONS or (
            function.__globals__ is not self._home and _in_library(function)
        ):
            return
        self._functions += 1
        code, defaults = function.__code__, function.__defaults__ or ()
        parameters = code.co_varnames[: code.co_argcount]
        self.add_all(dict(zip(reversed(parameters), reversed(defaults), strict=False)))
        self.add_all(function.__kwdefaults__ or {})
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                self.add(f"`{name}`", cell.cell_contents)
            except ValueError:  # the variable is not assigned yet
                continue
        self.add_globals(code, function.__globals__)


def _in_library(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    path = function.__code__.co_filename
    return package in sys.stdlib_module_names or "site-packages" in path or "dist-packages" in path


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
