"""Wraps a function in a context manager, as a real function of the same kind."""

import functools
import inspect
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any

Context = AbstractContextManager[object]
Function = Callable[..., Any]


def within(context: Context, function: Any) -> Any:
    """The context spans each call or, for a coroutine or generator, its first step to its last."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(within(context, function.__func__))
    if isinstance(function, type) or not callable(function):
        kind = "a class" if isinstance(function, type) else type(function).__name__
        raise TypeError(f"a region decorates a function, not {kind}; put it directly above the def")
    return functools.wraps(function)(_wrapper_for(function)(context, function))


def _wrapper_for(function: Function) -> Callable[[Context, Function], Function]:
    for body in function, type(function).__call__:
        if inspect.iscoroutinefunction(body):
            return _coroutine
        if inspect.isasyncgenfunction(body):
            return _async_generator
        if inspect.isgeneratorfunction(body):
            return _generator
    return _plain


def _plain(context: Context, function: Function) -> Function:
    def timed(*args: Any, **keywords: Any) -> Any:
        with context:
            return function(*args, **keywords)

    return timed


def _coroutine(context: Context, function: Function) -> Function:
    async def timed(*args: Any, **keywords: Any) -> Any:
        with context:
            return await function(*args, **keywords)

    return timed


def _generator(context: Context, function: Function) -> Function:
    def timed(*args: Any, **keywords: Any) -> Generator[Any, Any, Any]:
        with context:
            return (yield from function(*args, **keywords))

    code = getattr(function, "__code__", None)
    return types.coroutine(timed) if code and code.co_flags & inspect.CO_ITERABLE_COROUTINE else timed


def _async_generator(context: Context, function: Function) -> Function:
    async def timed(*args: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
        with context:
            inner = function(*args, **keywords)
            step = _first_step(inner)
            while True:
                try:
                    item = await step
                except StopAsyncIteration:
                    return
                try:
                    sent = yield item
                except GeneratorExit:
                    await inner.aclose()
                    raise
                except BaseException as error:  # noqa: BLE001 (the inner generator decides)
                    step = inner.athrow(error)
                else:
                    step = inner.asend(sent)

    return timed


def _first_step(inner: AsyncGenerator[Any, Any]) -> Awaitable[Any]:
    """Unseen by the event loop, which at shutdown would close it while its wrapper is closing it too."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda generator: None)
    try:
        return inner.asend(None)
    finally:
        sys.set_asyncgen_hooks(*hooks)
