"""Takes pytest's capture of logs, warnings and output out of a measurement.

Capture formats and keeps all that a target emits, which would be charged as its time and its memory. Only the
first call stays captured, so that a test can still assert on it. Its logs do only for a test with `caplog`.
"""

import functools
import io
import logging
import os
import shutil
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, cast

import pytest
from msgspec.structs import replace

from truecycles.pytest_plugin.log_levels import ImposedLevel
from truecycles.results.records import Caveat, Result
from truecycles.sampling.track import first_call_context

_FIXTURES = {
    "logs": ["caplog"],
    "warnings": ["recwarn"],
    "output": ["capsys", "capsysbinary", "capteesys", "capfd", "capfdbinary"],
}
_ADDED_FILTERS = [("always", None, kind, None, 0) for kind in (DeprecationWarning, PendingDeprecationWarning)]
_MOST_WARNINGS = 20


class Uncaptured:
    """For one measurement."""

    def __init__(self, item: pytest.Item, *, exact: bool) -> None:
        """With `exact` every call is a sample, so none can be spared for capture."""
        given = getattr(item, "funcargs", None) or {}
        listeners = [(given.get(name), kind) for kind, names in _FIXTURES.items() for name in names]
        self._listeners = [(f, kind) for f, kind in listeners if type(f).__module__.startswith("_pytest.")]
        self._exact, self._caplog = exact, next((f for f, kind in self._listeners if kind == "logs"), None)
        self._held = {"logs"} if exact and self._caplog else set[str]()
        """What stays captured, since the test would miss it."""
        self._streams = _captured_streams(item)
        self._released = ExitStack()
        self._shown: set[object] = set()
        self._records_warnings = True

    @contextmanager
    def measuring(self) -> Iterator[None]:
        with ExitStack() as stack:
            if not self._caplog:
                stack.enter_context(_without_handlers())
            stack.enter_context(self._showing_warnings())
            stack.enter_context(_reporting_once(sys, "unraisablehook"))
            stack.enter_context(_reporting_once(threading, "excepthook"))
            stack.enter_context(self._released)
            stack.callback(first_call_context.reset, first_call_context.set(self._first_call))
            self._release()
            yield

    def noted_in(self, result: Result, ignore: Container[str]) -> Result:
        logged = self._caplog and self._caplog.records
        if logged:  # which may be all that made the first call slow
            result = replace(result, warnings=[each for each in result.warnings if each.code != "first-call"])
        if not self._held or (self._exact and not logged) or "tracing" in ignore:
            return result
        message = f"It ran under pytest's capture of {' and '.join(sorted(self._held))}, which it pays for."
        caveat = Caveat("tracing", message, "Assert on those in a test of their own.")
        return replace(result, warnings=[*result.warnings, caveat])

    def _release(self) -> None:
        if self._caplog and "logs" not in self._held:
            self._released.enter_context(_without_handlers())
        if "warnings" not in self._held:
            self._released.enter_context(self._with_plain_filters())
        if "output" not in self._held:
            for stream in self._streams:
                self._released.enter_context(_redirected(stream))
            for name in "stdout", "stderr":
                self._released.enter_context(_original(name))

    @contextmanager
    def _first_call(self) -> Iterator[None]:
        """It shows too whether the target itself reads a fixture, as a whole test may."""
        self._released.close()
        with ExitStack() as stack:
            for fixture, kind in self._listeners:
                stack.enter_context(_on_use(fixture, functools.partial(self._held.add, kind)))
            yield
        self._release()

    @contextmanager
    def _showing_warnings(self) -> Iterator[None]:
        """pytest gets each warning once. A repeat is printed, as it would be elsewhere."""
        record = warnings.showwarning

        def show(message: Any, category: Any, filename: str, lineno: int, *more: Any) -> None:
            key = str(message), category, filename, lineno
            is_new = key not in self._shown and len(self._shown) < _MOST_WARNINGS
            if is_new:
                self._shown.add(key)
            if is_new or self._records_warnings:
                record(message, category, filename, lineno, *more)
            else:
                sys.stderr.write(warnings.formatwarning(message, category, filename, lineno))

        if record.__module__ in ("warnings", "_py_warnings"):  # or the project has its own
            warnings.showwarning = show  # type: ignore[assignment]
        try:
            yield
        finally:
            if warnings.showwarning is show:
                warnings.showwarning = record

    @contextmanager
    def _with_plain_filters(self) -> Iterator[None]:
        """None shows a warning more than once, and what was an error or was ignored still is."""
        before = _filters()[:]
        strict = any(action == "error" for action, *_ in before)
        kept = [each for each in before if strict or each not in _ADDED_FILTERS]
        _set_filters(plain := [("default", *each[1:]) if each[0] == "always" else each for each in kept])
        self._records_warnings = False
        try:
            yield
        finally:
            self._records_warnings = True
            _set_filters([each for each in _filters() if each not in plain] + before)


def _filters() -> list[Any]:
    """From 3.14 they may belong to the context."""
    return cast(list[Any], getattr(warnings, "_get_filters", lambda: warnings.filters)())


def _set_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    _filters()[:] = filters


@contextmanager
def _without_handlers() -> Iterator[None]:
    root, level = logging.root, logging.root.level
    loggers = [
        root,
        *(each for each in [*root.manager.loggerDict.values()] if isinstance(each, logging.Logger)),
    ]
    pytests = [
        (each, h) for each in loggers for h in each.handlers if type(h).__module__ == "_pytest.logging"
    ]
    for logger, handler in pytests:
        logger.removeHandler(handler)
    bare = bool(pytests) and not root.handlers
    if isinstance(level, ImposedLevel):
        root.setLevel(level.otherwise)
    try:
        yield
    finally:
        if bare:  # `logging.warning` and the like have since configured it, which they would not have
            root.handlers.clear()
        if bare or isinstance(level, ImposedLevel):
            root.setLevel(level)
        for logger, handler in pytests:
            logger.addHandler(handler)


@contextmanager
def _reporting_once(module: object, name: str) -> Iterator[None]:
    """For uncatchable exceptions. pytest keeps the first of each type, and Python prints the rest."""
    hook, original, seen = getattr(module, name), getattr(module, f"__{name}__"), set[type]()

    def report(event: Any) -> None:
        (original if event.exc_type in seen else hook)(event)
        seen.add(event.exc_type)

    if str(getattr(getattr(hook, "func", hook), "__module__", None)).startswith("_pytest."):
        setattr(module, name, report)
    try:
        yield
    finally:
        if getattr(module, name) is report:
            setattr(module, name, hook)


def _captured_streams(item: pytest.Item) -> list[io.TextIOWrapper]:
    """Also the session's, which a fixture's may hide and a log handler still hold."""
    manager = item.config.pluginmanager.get_plugin("capturemanager") if hasattr(item, "config") else None
    whole = getattr(manager, "_global_capturing", None)
    hidden = [getattr(getattr(whole, name, None), "tmpfile", None) for name in ("out", "err")]
    streams = {id(stream): stream for stream in (sys.stdout, sys.stderr, *hidden)}.values()
    return [
        s
        for s in streams
        if isinstance(s, io.TextIOWrapper) and not s.closed and type(s).__module__ == "_pytest.capture"
    ]


@contextmanager
def _redirected(stream: io.TextIOWrapper) -> Iterator[None]:
    """It acts as a standard stream that leads to a file, and stays the object that others hold.

    pytest's own make a system call for each write, or grow in memory. They get all that was written.
    """

    def attach(buffer: Any, by_line: bool, through: bool) -> None:
        stream.flush()
        io.TextIOWrapper.__init__(stream, buffer, stream.encoding, stream.errors, "", by_line, through)

    own: Any = stream.buffer
    settings = stream.line_buffering, stream.write_through
    unbuffered = getattr(sys.__stdout__, "write_through", False)
    with tempfile.TemporaryFile(buffering=0) if isinstance(own, io.BytesIO) else nullcontext(own) as file:
        writer = open(file.fileno(), "wb", 0 if unbuffered else -1, closefd=False)  # noqa: SIM115
        attach(writer, stream is sys.stderr and not unbuffered, unbuffered)
        try:
            yield
        finally:
            if not stream.closed:
                attach(own, *settings)
            if file is not own:
                file.seek(0)
                shutil.copyfileobj(file, own)


@contextmanager
def _original(name: str) -> Iterator[None]:
    """The interpreter's own stream, if it leads to the same file. A subclass takes twice as long to write."""
    stream, original = getattr(sys, name), getattr(sys, f"__{name}__")
    try:
        pytests = type(stream).__module__ == "_pytest.capture" and sys.platform != "win32"
        alike = pytests and stream.encoding.lower() == original.encoding.lower()
        alike = alike and os.path.sameopenfile(stream.fileno(), original.fileno())
    except (AttributeError, OSError, ValueError):
        alike = False
    if alike:
        original.flush()
        setattr(sys, name, original)
    try:
        yield
    finally:
        if alike:
            setattr(sys, name, stream)
            original.flush()


@contextmanager
def _on_use(fixture: object, notify: Callable[[], None]) -> Iterator[None]:
    def get(self: object, name: str) -> Any:
        notify()
        return object.__getattribute__(self, name)

    kind = type(fixture)
    fixture.__class__ = type(kind.__name__, (kind,), {"__getattribute__": get, "__slots__": ()})
    try:
        yield
    finally:
        fixture.__class__ = kind
