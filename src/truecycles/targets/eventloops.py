"""How a sampler that cannot await runs a coroutine: on a loop of its own, or on its caller's.

Cycles belong to a thread, so the sampler and the loop always share one.
"""

import contextlib
import contextvars
import dis
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine, Iterator
from types import FrameType
from typing import Any, TypeVar

from truecycles.errors import InputError

T = TypeVar("T")
Driver = Callable[[Coroutine[Any, Any, Any]], Any]

callers_loop: contextvars.ContextVar[Driver | None] = contextvars.ContextVar("callers_loop", default=None)

_PATIENCE_SECONDS = 2.0
_NOTICE_AFTER = 5
_USE_THE_FIXTURE = "In an async test, `await benchmark(...)` measures on the test's own loop."
_STANDS_STILL = f"the event loop of its caller stands still during a measurement. {_USE_THE_FIXTURE}"


class PrivateLoop:
    """An asyncio loop, made on first use."""

    def __init__(self) -> None:
        self._runner: Any = None
        self._loop: Any = None
        self._runs = 0
        self._interrupted = False

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        if not self._loop:
            import asyncio  # slow to import, and most targets don't need it

            # With a factory, the runner leaves the thread's current loop alone.
            self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            self._loop = self._runner.get_loop()
        if self._interrupted:
            coroutine.close()
            raise KeyboardInterrupt
        self._runs += 1
        try:
            return _as_task(self._loop, coroutine, self._loop.run_until_complete)
        except RuntimeError as error:
            packages = {
                frame.f_globals.get("__package__") for frame, _ in traceback.walk_tb(error.__traceback__)
            }
            if "trio._core" in packages or str(error).startswith("Task got bad yield"):
                raise InputError(
                    f"the code awaits something that is not asyncio's, such as trio. {_USE_THE_FIXTURE}"
                ) from error
            raise

    def close(self) -> None:
        if self._runner:
            runner, self._runner, self._loop = self._runner, None, None
            runner.close()

    def beside_running_loop(self, measure: Callable[[], T]) -> T:
        """Call `measure` on a thread of its own, while the caller's loop stands still."""
        from concurrent.futures import Future, wait

        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(measure())
            except BaseException as error:  # noqa: BLE001 (raised again in the caller's thread)
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        try:
            thread.start()
            runs = stalls = longest = 0
            while wait([outcome], _PATIENCE_SECONDS).not_done:
                awaiting = self._runs == runs and (loop := self._loop) and loop.is_running()
                runs, stalls = self._runs, stalls + 1 if awaiting else 0
                if (
                    stalls
                    and self._is_stuck()
                    and wait([outcome], _PATIENCE_SECONDS / 10).not_done
                    and self._is_stuck()
                ):
                    raise InputError(f"the code waits for something that cannot happen: {_STANDS_STILL}")
                if stalls == _NOTICE_AFTER > longest:
                    print(
                        f"truecycles: still awaiting one call, perhaps because {_STANDS_STILL}",
                        file=sys.stderr,
                    )
                longest = max(longest, stalls)
            return outcome.result()
        finally:
            self._interrupted = True
            if loop := self._loop:
                with contextlib.suppress(RuntimeError):  # it has just closed
                    loop.call_soon_threadsafe(loop.stop)
            if thread.ident:  # or Ctrl-C came before it ran, and it will stop at its first await
                outcome.exception()
                thread.join()

    def _is_stuck(self) -> bool:
        """Whether the loop is idle, and no timer, socket or third thread could wake it."""
        loop = self._loop
        if not (hasattr(loop, "_selector") and loop.is_running()) or threading.active_count() > 2:
            return False
        busy = loop._ready or sys.modules["asyncio"].current_task(loop)
        timers = [timer for timer in loop._scheduled[:] if not timer.cancelled()]
        sockets: Any = getattr(loop._selector, "get_map", list)()
        return not busy and not timers and len(sockets or ()) == 1  # the loop's own wake-up socket


def running_loop() -> Any:
    return sys.modules["asyncio"]._get_running_loop() if "asyncio" in sys.modules else None


def on_callers_loop(measure: Callable[[], Any], caller: FrameType) -> Any:
    """Call `measure` with its coroutines on the caller's loop. If the caller awaits, give it an awaitable."""
    __tracebackhide__ = True
    loop = running_loop()

    def call(driver: Driver | None) -> Any:
        __tracebackhide__ = True
        token = callers_loop.set(driver)
        try:
            return measure()
        finally:
            callers_loop.reset(token)

    def call_now() -> Any:
        __tracebackhide__ = True
        if hasattr(loop, "_run_once"):
            with _reentered(loop) as driver:
                return call(driver)
        return call(None if loop else _resting_loop())

    async def call_awaited() -> Any:
        __tracebackhide__ = True
        if hasattr(loop, "_run_once"):
            try:
                value = call_now()
            except sys.modules["asyncio"].CancelledError:
                await sys.modules["asyncio"].sleep(0)  # takes delivery, or the task's next await would
                raise
        else:
            value = await _bridged(call)
        return await value if inspect.isawaitable(value) else value

    return call_awaited() if _awaits_its_call(caller) else call_now()


def _awaits_its_call(frame: FrameType) -> bool:
    if not frame.f_code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        return False
    rest = (step.opname for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti)
    return next(rest, None) == "GET_AWAITABLE"


def _as_task(loop: Any, coroutine: Coroutine[Any, Any, T], finish: Callable[[Any], T]) -> T:
    """Context variables that the task sets stay set, as they do after a plain `await`."""
    context = contextvars.copy_context()
    task = loop.create_task(coroutine, context=context)
    try:
        return finish(task)
    finally:
        task.cancel()
        for variable, value in context.items():
            variable.set(value)


def _resting_loop() -> Driver | None:
    """The thread's current loop, on which the async fixtures of a test that is not async were made."""
    policy = getattr(sys.modules.get("asyncio.events"), "_event_loop_policy", None)
    loop = getattr(getattr(policy, "_local", None), "_loop", None)  # `get_event_loop` would make one
    if loop is None or loop.is_closed() or loop.is_running():
        return None
    return lambda coroutine: _as_task(loop, coroutine, loop.run_until_complete)


@contextlib.contextmanager
def _reentered(loop: Any) -> Iterator[Driver]:
    """Turn asyncio's own loop from inside one of its tasks."""
    import asyncio

    outer, due = asyncio.current_task(), len(loop._ready)
    cancellations = outer.cancelling() if outer else 0

    def finish(task: asyncio.Task[T]) -> T:
        if outer:
            asyncio._leave_task(loop, outer)
        try:
            while not task.done():
                loop._run_once()
                if outer and outer.cancelling() > cancellations:  # by a timeout or Ctrl-C
                    task.cancel()
        finally:
            if outer:
                asyncio._enter_task(loop, outer)
        return task.result()

    try:
        yield lambda coroutine: _as_task(loop, coroutine, finish)
    finally:
        # The turn that was interrupted has counted its callbacks, and will take that many.
        spent = asyncio.Handle(list, (), loop)
        spent.cancel()
        loop._ready.extendleft([spent] * due)


async def _bridged(call: Callable[[Driver], T]) -> T:
    """For any other loop, such as trio or uvloop: the sampler pauses while the caller's task awaits."""
    try:
        from greenlet import getcurrent, greenlet
    except ImportError:
        raise InputError("on a loop that is not asyncio's own, this needs greenlet: install it") from None
    sampler = greenlet(call)
    sampler.gr_context = getcurrent().gr_context
    step = sampler.switch(getcurrent().switch)
    while not sampler.dead:
        try:
            value = await step
        except BaseException as error:  # noqa: BLE001 (raised again in the sampler)
            step = sampler.throw(error)
        else:
            step = sampler.switch(value)
    return step  # type: ignore[no-any-return]
