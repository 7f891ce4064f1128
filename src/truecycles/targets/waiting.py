"""Ends each batch by waiting for the work that its calls queued, or notes work that nothing waits for."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

from truecycles.options import Code
from truecycles.targets import devices, loops, peeking
from truecycles.targets.devices import Wait
from truecycles.targets.source import parse
from truecycles.targets.workspace import Workspace

_QUEUED_BATCH_SECONDS = 5e-3
"""A queue takes some tens of microseconds to start and to report back, once in each batch."""
_DEVICE_PACKAGES = frozenset({"torch", "cupy", "jax"})
_ITEMS_ASKED = 8
_BATCHES_ASKED = 8
"""The first call's work may be done by the time it is asked, as when a pool starts its thread for it."""
_HANDLES = {
    ("done", "result"): False,
    ("ready", "wait"): False,
    ("is_ready",): False,
    ("query", "synchronize"): False,
    ("is_alive", "join"): True,
    ("poll", "wait"): None,
}
"""The methods that mark a handle on work, and what the first of them says until the work is done."""


class Waiter:
    """The first batch shows what a target needs. If that is nothing, later batches run as they are."""

    def __init__(
        self, wait: Wait | None, inputs: Callable[[], Iterable[object]], leftovers: Callable[[], object]
    ) -> None:
        self._wait, self._inputs, self._leftovers = wait, inputs, leftovers
        self._waits: list[Wait] = [wait] if wait else []
        self._unwaited: str | None = None
        self._values: list[object] = []
        self._batches = 0
        self._asking = True
        self._old_arrays: set[int] | None = None
        """JAX's arrays before the first batch, if only the batch can tell whether the target uses JAX."""

    @property
    def unwaited(self) -> str | None:
        self._review()
        return self._unwaited

    @property
    def shortest_batch(self) -> float:
        return _QUEUED_BATCH_SECONDS if self._waits else 0

    @property
    def needs_value(self) -> bool:
        """Whether a batch must return its last value, to be waited for or asked."""
        self._review()
        return self._asking or devices.wait_for_jax in self._waits

    def around(self, function: Callable[..., object], *, keep_value: bool) -> Callable[..., object]:
        if not (self.needs_value or self._waits):
            return function
        if not self._batches:
            self._finish_earlier_work()

        def batch(*arguments: object) -> object:
            value = function(*arguments)
            if not self._batches and not _DEVICE_PACKAGES.isdisjoint(sys.modules):
                self._find_devices()
            for wait in self._waits:
                wait()
            self._batches += 1
            if self._asking:
                self._values.append(value)
            return value if keep_value else None

        return batch

    def around_empty(self, function: Callable[..., object]) -> Callable[..., object]:
        """With the same waits, so that what they cost with nothing queued is subtracted."""
        if not (self._waits and self._batches):
            return function

        def batch(*arguments: object) -> None:
            function(*arguments)
            for wait in self._waits:
                with contextlib.suppress(Exception):  # one that needs a call before it, such as a `pop`
                    wait()

        return batch

    def _finish_earlier_work(self) -> None:
        for wait in devices.cuda_waits():
            wait()
        if devices.jax_arrays() is not None:
            devices.wait_for_jax()
            if not any(map(devices.is_from_jax, self._inputs())):
                self._old_arrays = {*map(id, devices.jax_arrays() or ())}

    def _find_devices(self) -> None:
        self._waits += devices.cuda_waits()
        if (arrays := devices.jax_arrays()) is not None:
            old = self._old_arrays
            if old is None or not old.issuperset(map(id, arrays)) or devices.jax_pending():
                self._waits.append(devices.wait_for_jax)

    def _review(self) -> None:
        """Ask the last batch's handles, outside the timing."""
        if not self._values:
            return
        items = () if self._wait else _with_items([self._values[-1], self._leftovers()], depth=3)
        handles = [(item, kind) for item in items if (kind := _handle_kind(item))]
        self._values.clear()
        for item, kind in handles:
            with contextlib.suppress(Exception):
                if getattr(item, kind[0])() is _HANDLES[kind]:
                    self._unwaited = f"an unfinished {type(item).__name__}"
        self._asking = bool(handles) and not self._unwaited and self._batches < _BATCHES_ASKED


def resolve_wait(wait: Code | None, workspace: Workspace, target: loops.Scope | None) -> Wait | None:
    """A statement sees the setup's names, and those that the target keeps between batches."""
    if wait is None:
        return None
    if isinstance(wait, str):
        source = parse(wait, "wait")
        statements = source.statements()
        scope = target.with_code(statements) if target else loops.Scope(statements, workspace.namespace)
        function: Wait = functools.partial(
            scope.loop(statements, source.filename, awaits=source.awaits), (None,)
        )
    else:
        function = wait
    if source.awaits if isinstance(wait, str) else inspect.iscoroutinefunction(wait):
        workspace.start_loop()

    def call() -> None:
        if inspect.iscoroutine(pending := function()):
            workspace.run_coroutine(lambda: pending)

    return call


def _handle_kind(item: object) -> tuple[str, ...] | None:
    kinds = (kind for kind in _HANDLES if all(peeking.has(item, method) for method in kind))
    return next((kind for kind in kinds if not devices.is_from_jax(item)), None)


def _with_items(value: Any, depth: int) -> Iterable[object]:
    """The value or, for a plain container, its last few items."""
    if not any(type(value) is plain for plain in (list, tuple, dict)):
        yield value
    elif depth:
        for item in islice(reversed(value.values() if type(value) is dict else value), _ITEMS_ASKED):
            yield from _with_items(item, depth - 1)
