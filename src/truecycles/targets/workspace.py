"""Where users' code runs: one namespace and, if anything awaits, one event loop."""

import builtins
import inspect
from collections.abc import Callable, Coroutine
from keyword import iskeyword
from types import CoroutineType
from typing import Any, Self, TypeVar

from truecycles.options import Code
from truecycles.targets import eventloops
from truecycles.targets.source import parse

T = TypeVar("T")


class Workspace:
    """Close it, or use it in a `with` block, to end the event loop."""

    def __init__(self, namespace: dict[str, Any] | None = None) -> None:
        self.namespace: dict[str, Any] = {"__name__": "__main__"} if namespace is None else namespace
        self.namespace.setdefault("__builtins__", builtins)
        self.setup_names: set[str] = set()
        self._kept: list[dict[str, object]] = []
        self._loop = eventloops.PrivateLoop()
        self._callers_loop = eventloops.callers_loop.get()
        self._owner = self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def drop_at_close(self, kept: dict[str, object]) -> None:
        self._owner._kept.append(kept)

    def close(self) -> None:
        for kept in self._kept:
            for value in kept.values():
                if type(value) is CoroutineType and not value.cr_suspended:
                    value.close()  # the result says that it was never awaited
            kept.clear()
        self._loop.close()

    def with_names(self, names: dict[str, Any]) -> "Workspace":
        """A copy of the namespace with these names added, on the same event loop."""
        child = Workspace(self.namespace | names)
        child._owner, child.setup_names = self._owner, {*self.setup_names, *names}
        return child

    def set_up(self, setup: Code | None) -> None:
        if isinstance(setup, str):
            source = parse(setup, "setup")
            before = dict(self.namespace)
            if source.awaits:
                self.run_coroutine(eval, source.code, self.namespace)
            else:
                exec(source.code, self.namespace)
            made = {k for k, v in self.namespace.items() if k not in before or before[k] is not v}
            self.setup_names |= {name for name in made if name.isidentifier() and not iskeyword(name)}
        elif setup is not None and inspect.iscoroutine(pending := setup()):
            self.run_coroutine(lambda: pending)

    def run_coroutine(self, start: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
        run: Callable[..., T] = self._owner._callers_loop or self._owner._loop.run
        return run(start(*arguments))

    def start_loop(self) -> None:
        """So that no first call pays for it."""

        async def nothing() -> None:
            pass

        self.run_coroutine(nothing)

    def conduct(self, measure: Callable[[], T], *, awaits: bool) -> T:
        """Call `measure`, then close. Inside a running loop that it can't use, it gets its own thread."""

        def work() -> T:
            with self:
                return measure()

        beside = awaits and not self._callers_loop and eventloops.running_loop()
        return self._loop.beside_running_loop(work) if beside else work()
