"""Looks at objects without running their code, and without changing how the interpreter stores them.

`isinstance`, `getattr`, and hashing or comparing a class can all run user code. Reading `__dict__` makes
an instance's attributes slower to reach.
"""

import contextlib
import sys
from collections.abc import Mapping
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

MISSING: Any = object()

_mro, _members, _flags = (type.__dict__[name].__get__ for name in ("__mro__", "__dict__", "__flags__"))
_IMMUTABLE_TYPE = 1 << 8


def is_a(value: object, kinds: type | tuple[type, ...]) -> bool:
    return issubclass(type(value), kinds)


def type_name(value: object) -> str:
    return str(type.__dict__["__name__"].__get__(type(value)))


def classes(kind: type) -> list[Mapping[str, Any]]:
    """What the class and each of its bases define."""
    return [_members(base) for base in _mro(kind)]


def defined(kind: type, name: str) -> Any:
    for base in _mro(kind):
        if name in (members := _members(base)):
            return members[name]
    return MISSING


def has(value: object, name: str) -> bool:
    """Whether its class defines that name."""
    return defined(type(value), name) is not MISSING


def attribute(owner: Any, name: str) -> Any:
    """A stored attribute, or MISSING where getting it would take code."""
    if is_a(owner, type):
        return defined(owner, name)
    found = defined(type(owner), name)
    if found is MISSING or type(found) is MemberDescriptorType or not has(found, "__get__"):
        with contextlib.suppress(AttributeError, TypeError):
            return object.__getattribute__(owner, name)
    return MISSING


def is_users(value: Any) -> bool:
    """Whether a function, module, class or instance is defined outside the libraries."""
    if type(value) is FunctionType:
        return _is_users(dict.get(value.__globals__, "__name__"), value.__code__.co_filename)
    if is_a(value, ModuleType):
        return _is_users(attribute(value, "__name__"), attribute(value, "__file__"))
    kind = value if is_a(value, type) else type(value)
    module = _members(kind).get("__module__")
    if _flags(kind) & _IMMUTABLE_TYPE or type(module) is not str:
        return False
    # A class that was made in a namespace without a name says that it is from `builtins`.
    return module == "builtins" or _is_users(
        module, attribute(sys.modules.get(module.partition(".")[0]), "__file__")
    )


def _is_users(module: object, path: object) -> bool:
    package = module.partition(".")[0] if type(module) is str else ""
    installed = (
        package != "__main__" and type(path) is str and ("site-packages" in path or "dist-packages" in path)
    )
    return not (installed or package in sys.stdlib_module_names or package == "truecycles")
