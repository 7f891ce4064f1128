"""Statements and callables, run in a generated loop."""

import ast
import functools
import inspect
import sys
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import repeat
from types import FunctionType
from typing import Any

from truecycles.targets import inputs, loops, names
from truecycles.targets.base import Call, Target
from truecycles.targets.fresh import Fresh
from truecycles.targets.source import Source
from truecycles.targets.workspace import Workspace

LOOP_FILENAME = "<truecycles loop>"

_LAYOUTS = 64
_SHORTEST_MOVED_CALL = 0 if sys.version_info < (3, 13) else 10e-6
"""From 3.13 a call to a copied function is not specialised, which would show in a short one."""


class LoopTarget(Target):
    """Python code inside a generated loop."""

    _scope: loops.Scope

    def __init__(
        self,
        body: list[ast.stmt],
        filename: str,
        bound: Mapping[str, object],
        awaits: bool,
        workspace: Workspace,
        fresh: Fresh | None,
        borrowed: Collection[str] = (),
    ) -> None:
        self.fresh = fresh
        self._run = workspace.run_coroutine if awaits else None
        if awaits:
            workspace.start_loop()
        self._scope = loops.Scope(
            body,
            workspace.namespace,
            bound=bound,
            inputs=fresh.names if fresh else (),
            rebound=fresh.rebound if fresh else (),
            borrowed=borrowed,
        )
        workspace.drop_at_close(self._scope.kept)
        build = functools.partial(self._scope.loop, filename=filename, awaits=awaits)
        self._loop = build(body)
        self._keeping_loop = build(body, keep_value=True)
        self._empty_loop = build([])
        self._bound = bound
        self._retired: deque[FunctionType] = deque(maxlen=_LAYOUTS)

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        items = self.fresh.make(calls) if self.fresh else repeat(None, calls)
        return self._batch_of(items, keep_value)

    def empty_batch(self, calls: int) -> Call:
        items = self.fresh.blanks(calls) if self.fresh else repeat(None, calls)
        return self._waited(self._call(self._empty_loop, items), empty=True)

    def relocate(self, call_seconds: float, briefly: bool = False) -> None:
        self._retired.append(self._loop)  # or the allocator would hand the same address out again
        self._loop = loops.relocate(self._loop)
        if self.is_jitted():  # then the empty loop has a layout's luck too
            self._retired.append(self._empty_loop)
            self._empty_loop = loops.relocate(self._empty_loop)
        callees = self._callees()
        if call_seconds > _SHORTEST_MOVED_CALL:
            callees |= {
                name: loops.relocate(f)
                for name, f in callees.items()
                if type(f) is FunctionType and not (briefly and loops.is_slow_to_specialise(f.__code__))
            }
        self._loop.__defaults__ = tuple({**self._scope.bound, **callees}.values())

    def is_jitted(self) -> bool:
        return bool((jit := getattr(sys, "_jit", None)) and jit.is_enabled())

    @abstractmethod
    def _callees(self) -> dict[str, Any]:
        """The bound names that the loop only calls, with their present values."""

    def _batch_of(self, items: Iterable[object], keep_value: bool) -> Call:
        needs_value = self._waiter is not None and self._waiter.needs_value
        loop = self._keeping_loop if needs_value or keep_value else self._loop
        return self._waited(self._call(loop, items), keep_value=keep_value)

    def _call(self, loop: FunctionType, items: Iterable[object]) -> Call:
        return Call(self._run, (loop, items)) if self._run else Call(loop, (items,))


class Statement(LoopTarget):
    def __init__(self, source: Source, workspace: Workspace, fresh: Fresh | None = None) -> None:
        body, namespace = source.statements(), workspace.namespace
        called = names.only_called(body) - set(fresh.names if fresh else ())
        functions = {
            name: namespace[name] for name in sorted(called) if type(namespace.get(name)) is FunctionType
        }
        borrowed = workspace.setup_names if names.lists_locals(body) else ()  # as timeit has them
        super().__init__(body, source.filename, functions, source.awaits, workspace, fresh, borrowed)
        self.name = source.text.strip()
        self._namespace, self._followed = namespace, functions
        self._never_read = names.never_read(body)
        self._empty = all(
            isinstance(node, ast.Pass)
            or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
            for node in body
        )

    def is_empty(self) -> bool:
        return self._empty and not self.shortest_batch

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        """The loop holds the functions that it calls, so it follows one that has replaced itself."""
        if (callees := self._callees()) != self._followed:
            self._followed = callees
            for loop in self._loop, self._keeping_loop:
                loop.__defaults__ = tuple({**self._scope.bound, **callees}.values())
        return super().batch(calls, keep_value=keep_value)

    def leftovers(self) -> dict[str, object]:
        homes = self._namespace, self._scope.kept
        return {name: home[name] for name in self._never_read for home in homes if name in home}

    def watched(self) -> inputs.Watched:
        return inputs.named_by_code(self._loop.__code__, self._namespace, self._bound)

    def _callees(self) -> dict[str, Any]:
        return {name: self._namespace.get(name, function) for name, function in self._bound.items()}


class Function(LoopTarget):
    """A callable. A `functools.partial` is taken apart, so that only the call inside it is measured."""

    def __init__(
        self, function: Callable[..., object], workspace: Workspace, fresh: Fresh | None = None
    ) -> None:
        self.name = name_of(function)
        self._whole = function
        positional: tuple[Any, ...] = ()
        keywords: dict[str, Any] = {}
        if type(function) is functools.partial:
            positional, keywords, function = function.args, function.keywords, function.func
        self._function = function
        arguments = {f"_tc_{index}": value for index, value in enumerate(positional)}
        keyword_names = {keyword: f"_tc_keyword_{index}" for index, keyword in enumerate(keywords)}
        bound = {loops.FUNCTION: function, **arguments} | {keyword_names[k]: v for k, v in keywords.items()}
        awaits = is_async(function)
        body = loops.call_statement(
            [*arguments, *(fresh.names if fresh else ())], keyword_names, awaits=awaits
        )
        super().__init__(body, LOOP_FILENAME, bound, awaits, workspace, fresh)

    def watched(self) -> inputs.Watched:
        return inputs.reached_by_callable(self._whole)

    def _callees(self) -> dict[str, Any]:
        return {loops.FUNCTION: self._function}

    def does_nothing(self) -> bool:
        return isinstance(self._function, FunctionType) and inputs.returns_constant(self._function.__code__)


def is_async(function: object) -> bool:
    call = inspect.getattr_static(type(function), "__call__", None)
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(call)


def name_of(function: object) -> str:
    if isinstance(function, functools.partial):
        return name_of(function.func)
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", None)
    return str(name or type(function).__name__).rpartition("<locals>.")[2]
