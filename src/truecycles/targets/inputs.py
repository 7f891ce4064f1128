"""Finds what a target reaches by name: arguments, closure cells, globals and their attributes."""

import dis
import functools
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any, NamedTuple

from truecycles.targets.peeking import MISSING, attribute, classes, defined, has, is_a, is_users, type_name
from truecycles.targets.usage import Usage

_MAX_NAMED = 100
_MAX_LOOKUPS = 1000
_MAX_CODE_BYTES = 6000
_CONSTANT_RETURN = {"RESUME", "NOP", "LOAD_CONST", "LOAD_SMALL_INT", "RETURN_VALUE", "RETURN_CONST"}
_CACHED_FUNCTION = type(functools.cache(len))
_NOT_CALLED_AGAIN = {"__init__", "__new__", "__post_init__", "__setstate__", "__del__"}


class Origin(NamedTuple):
    """Where an input is found, which the target may point at another object."""

    name: str
    read: Callable[[], object]


@dataclass
class Watched:
    objects: dict[str, object] = field(default_factory=dict)
    """By the label that a warning would use."""
    has_output: bool = False
    """Whether any buffer may be an output, as with a C function."""
    origins: dict[str, Origin] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    caches: list[Any] = field(default_factory=list)
    """Functions under `functools.cache` or `lru_cache`."""


def named_by_code(code: CodeType, namespace: dict[str, Any], bound: Mapping[str, object]) -> Watched:
    finder = _Finder(namespace)
    finder.add_code(code, namespace)
    finder.add_all(bound)
    return finder.finish()


def reached_by_callable(function: object) -> Watched:
    finder = _Finder(None)
    finder.add("the target", function)
    return finder.finish()


def returns_constant(code: CodeType) -> bool:
    return all(instruction.opname in _CONSTANT_RETURN for instruction in dis.get_instructions(code))


class _Finder:
    """Follows the user's own functions, nearest first, but not a library's, whose caches are its business."""

    def __init__(self, home: dict[str, Any] | None) -> None:
        self._watched = Watched()
        self._home = home
        self._seen: set[int] = set()
        self._waiting: deque[tuple[str, object, Origin | None]] = deque(maxlen=4 * _MAX_NAMED)
        self._owners: list[tuple[str, object, set[str]]] = []
        """Each with the attributes that it has been asked for."""
        self._attributes: set[str] = set()
        self._code_left = _MAX_CODE_BYTES

    def add(self, label: str, value: object, origin: Origin | None = None) -> None:
        if value is not MISSING and len(self._waiting) != self._waiting.maxlen:
            self._waiting.append((label, value, origin))

    def add_all(self, values: Mapping[str, object]) -> None:
        for name, value in islice(values.items(), _MAX_NAMED):
            self._follow(f"`{name}`", name, [value].__getitem__, 0)

    def add_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        names = code.co_names[:_MAX_NAMED]
        self._attributes.update(names)
        size = len(code.co_code)
        loaded = self._watched.usage.learn(code) if size <= self._code_left else names
        self._code_left -= size if size <= self._code_left else 100
        for name in sorted(loaded):
            self._follow(f"`{name}`", name, dict.get, namespace, name, MISSING)
        for constant in code.co_consts[:_MAX_NAMED]:
            if type(constant) is CodeType and self._code_left > 0:
                self.add_code(constant, namespace)

    def finish(self) -> Watched:
        """Go on to the attributes that the code names, as in `self.rows.sort()`, and to its methods."""
        lookups, taken = 0, 0
        while self._waiting:
            while self._waiting and taken < 4 * _MAX_NAMED:
                self._take(*self._waiting.popleft())
                taken += 1
            for label, owner, asked in self._owners:
                for name in sorted(self._attributes - asked)[: _MAX_LOOKUPS - lookups]:
                    asked.add(name)
                    lookups += 1
                    path = f"`{label.strip('`')}.{name}`" if label[0] == "`" else f"`{name}`"
                    self._follow(path, name, attribute, owner, name)
                    self._add_method(defined(type(owner), name))
            if taken >= 4 * _MAX_NAMED:
                break
        return self._watched

    def _follow(self, label: str, name: str, read: Callable[..., object], *arguments: object) -> None:
        if (value := read(*arguments)) is not MISSING:
            self.add(label, value, Origin(name, functools.partial(read, *arguments)))

    def _take(self, label: str, value: Any, origin: Origin | None) -> None:
        if value is None or is_a(value, (int, float, str, bytes)):  # shared by unrelated names
            self._watch(label, value, origin)
            return
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if is_a(value, functools.partial):
            self.add(label, attribute(value, "func"))
            for position, argument in enumerate(attribute(value, "args")[:_MAX_NAMED], 1):
                self.add(f"argument {position}", argument)
            self.add_all(keywords := attribute(value, "keywords"))
            self._watched.usage.overwritten |= {"out"} & keywords.keys()
            self._watched.usage.passed.add("")
        elif is_a(value, (MethodType, BuiltinMethodType, MethodWrapperType)):
            self._add_bound(label, value)
        elif type(value) is FunctionType:
            self._add_function(label, value)
        elif type(value) is _CACHED_FUNCTION:
            self._watched.caches.append(value)
            self.add(label, attribute(value, "__wrapped__"))
        elif is_a(value, (ModuleType, type)):
            if is_users(value):
                self._owners.append((label, value, set()))
        elif has(value, "__get__") and not has(value, "__iter__"):
            self._add_method(value)
        elif self._watch(label, value, origin):
            self._owners.append((label, value, set()))
            if is_users(value):
                self._add_operators(type(value))

    def _watch(self, label: str, value: object, origin: Origin | None) -> bool:
        if len(self._watched.objects) == _MAX_NAMED:
            return False
        while label in self._watched.objects:
            label += "'"
        self._watched.objects[label] = value
        if origin:
            self._watched.origins[label] = origin
        return True

    def _add_bound(self, label: str, method: Any) -> None:
        function = method.__func__ if type(method) is MethodType else method
        name = function.__name__ if is_a(function, (FunctionType, BuiltinMethodType)) else "it"
        self.add(f"the {type_name(method.__self__)} that {name} is bound to", method.__self__)
        self.add(label, function)

    def _add_operators(self, kind: type) -> None:
        """Special methods, which code calls without naming them."""
        if id(kind) not in self._seen:
            self._seen.add(id(kind))
            for members in classes(kind)[:-1]:
                for name, member in islice(members.items(), _MAX_NAMED):
                    if type(member) is FunctionType and name[:2] == "__" and name not in _NOT_CALLED_AGAIN:
                        self.add("a method", member)

    def _add_method(self, member: object) -> None:
        if type(member) is FunctionType or type(member) is _CACHED_FUNCTION:
            self.add("a method", member)
        elif is_a(member, (property, staticmethod, classmethod)):
            self.add("a method", attribute(member, "fget" if is_a(member, property) else "__func__"))

    def _add_function(self, label: str, function: FunctionType) -> None:
        if not (function.__globals__ is self._home or is_users(function)):
            self.add(label, attribute(function, "__wrapped__"))
            return
        if self._code_left <= 0:
            return
        code, defaults = function.__code__, function.__defaults__ or ()
        parameters = code.co_varnames[: code.co_argcount]
        self.add_all(dict(zip(reversed(parameters), reversed(defaults), strict=False)))
        self.add_all(function.__kwdefaults__ or {})
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._follow(f"`{name}`", name, _contents, cell)
        self.add_code(code, function.__globals__)
        if function.__dict__:
            self._owners.append((label, function, set()))


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # the variable is not assigned yet
        return MISSING
