"""Where users' code runs: one namespace and, if anything awaits, one event loop."""

import builtins
import contextlib
import contextvars
import inspect
import sys
import threading
from collections.abc import Callable, Coroutine
from keyword import iskeyword
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Self, TypeVar

from truecycles.options import Code
from truecycles.targets.source import parse

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class Workspace:
    """Close it, or use it in a `with` block, to end the event loop."""

    def __init__(self, namespace: dict[str, Any] | None = None) -> None:
        self.namespace: dict[str, Any] = {"__name__": "__main__"} if namespace is None else namespace
        self.namespace.setdefault("__builtins__", builtins)
        self.setup_names: set[str] = set()
        self._kept: list[dict[str, object]] = []
        self._runner: asyncio.Runner | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._owner = self
        self._interrupted = False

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
        if self._runner:
            runner, self._runner, self._loop = self._runner, None, None
            runner.close()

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
        owner = self._owner
        if not owner._loop:
            import asyncio  # slow to import, and most targets don't need it

            # With a factory, the runner leaves the thread's current loop alone.
            owner._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            owner._loop = owner._runner.get_loop()
        if owner._interrupted:
            raise KeyboardInterrupt
        return owner._loop.run_until_complete(start(*arguments))

    def conduct(self, measure: Callable[[], T], *, awaits: bool) -> T:
        """Call `measure`, then close. Loops can't nest, so inside a running one it gets its own thread."""
        if not (awaits and _loop_is_running()):
            with self:
                return measure()
        from concurrent.futures import Future

        outcome: Future[T] = Future()

        def work() -> None:
            try:
                with self:
                    result = measure()
                outcome.set_result(result)
            except BaseException as error:  # noqa: BLE001 (raised again in the caller's thread)
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        try:
            thread.start()
            return outcome.result()
        finally:
            self._interrupt()
            if thread.ident:  # or Ctrl-C came before it ran, and it will stop at its first await
                outcome.exception()
                thread.join()

    def _interrupt(self) -> None:
        self._interrupted = True
        if loop := self._loop:
            with contextlib.suppress(RuntimeError):  # it has just closed
                loop.call_soon_threadsafe(loop.stop)


def _loop_is_running() -> bool:
    return "asyncio" in sys.modules and sys.modules["asyncio"]._get_running_loop() is not None
