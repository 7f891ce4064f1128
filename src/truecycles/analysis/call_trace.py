"""One traced call: how often each function runs, and which C function each call in the bytecode reaches."""

import ast
import inspect
import linecache
import sys
import time
from collections import Counter, defaultdict
from itertools import islice
from opcode import opmap, opname
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from truecycles.targets.base import Call

_RESUME, _CACHE, _PRECALL = opmap["RESUME"], opmap["CACHE"], opmap.get("PRECALL")
_CALLS = {opmap[name] for name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX") if name in opname}
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_LIKE_SYNTAX = {"range", "enumerate", "zip", "reversed", "map", "filter", "slice", "super", "type"}
"""They do no work of their own, so their time stays with the caller, as an operator's does."""


class CallTrace:
    def __init__(self, codes: dict[int, CodeType]) -> None:
        """The code objects that it meets are added to `codes`, by id."""
        self.counts: Counter[int | str] = Counter()
        """By a code object's id, or a C function's name."""
        self.problem: str | None = None
        """Why the counts are not whole."""
        self._codes = codes
        self._callees: dict[int, dict[int, set[str | None]]] = defaultdict(lambda: defaultdict(set))
        """By the caller's id and offset. None stands for any Python function."""
        self._generators: set[str] = set()

    def run(self, call: Call, seconds: float) -> None:
        previous, deadline = sys.getprofile(), time.thread_time() + seconds
        if not isinstance(previous, FunctionType | MethodType | None):  # it could not be put back
            self.problem = "another profiler is running"
            return
        codes, counts, callees, events, ours = self._codes, self.counts, self._callees, 0, sys._getframe()

        def on_event(frame: FrameType, event: str, function: Any) -> None:
            nonlocal events
            if event == "call":
                code = codes.setdefault(id(frame.f_code), frame.f_code)
                if code.co_flags & _RESUMABLE:
                    self._generators.add(code.co_name)
                    counts[id(code)] += _starts(code, frame.f_lasti)
                else:
                    counts[id(code)] += 1
                    if caller := frame.f_back:
                        callees[id(caller.f_code)][caller.f_lasti].add(None)
            elif event == "c_call" and frame is not ours:
                counts[name := _c_name(function)] += 1
                callees[id(frame.f_code)][frame.f_lasti].add(name)
            if (events := events + 1) % 4096 == 0 and time.thread_time() > deadline:
                self.problem = "tracing one call takes too much of the budget"
                sys.setprofile(None)

        try:
            sys.setprofile(on_event)
            call.function(*call.arguments)
            if sys.getprofile() is not on_event:
                self.problem = self.problem or "the target stopped the trace, or reached the recursion limit"
        finally:
            sys.setprofile(previous)

    def c_function_at(self, code: CodeType, offset: int) -> str | None:
        """What the instruction calls, unless it is no call, or one of Python code."""
        if (start := _call_at(code, offset)) is None or id(code) not in self.counts:
            return None
        seen = [names for at, names in self._callees[id(code)].items() if _call_at(code, at) == start]
        if seen:
            return " or ".join(sorted({name for names in seen for name in names if name})[:4]) or None
        # A tracer is not told of types, ufuncs or foreign functions. They go by their name in the source.
        name = None if self.problem else _written_name(code, start)
        return None if not name or name in _LIKE_SYNTAX or name.split(".")[-1] in self._generators else name


def _starts(code: CodeType, offset: int) -> bool:
    """Whether a generator is being run for the first time."""
    operation, argument = code.co_code[max(offset, 0) :][:2]
    return operation == _RESUME and not argument & 3


def _c_name(function: Any) -> str:
    """Such as "zlib.compress" or "list.sort"."""
    owner = function.__self__
    module = function.__module__ if owner is None or isinstance(owner, ModuleType) else None
    return str(function.__qualname__ if module in (None, "builtins") else f"{module}.{function.__qualname__}")


def _call_at(code: CodeType, offset: int) -> int | None:
    """The offset of the call that this one is part of."""
    operations, index = code.co_code[::2], offset // 2
    if not 0 <= index < len(operations):
        return None
    while index and operations[index] == _CACHE:
        index -= 1
    if operations[index] == _PRECALL:  # in 3.11, it makes a specialised call itself
        index = operations.find(opmap["CALL"], index)
    return 2 * index if operations[index] in _CALLS else None


def _written_name(code: CodeType, offset: int) -> str | None:
    first, last, start, end = next(islice(code.co_positions(), offset // 2, None), (None,) * 4)
    if not (first and last and end) or start is None:
        return None
    lines = [line.encode(errors="replace") for line in linecache.getlines(code.co_filename)[first - 1 : last]]
    try:
        lines[-1] = lines[-1][:end]
        call = ast.parse(b"(" + b"".join(lines)[start:] + b")", mode="eval").body
    except (SyntaxError, ValueError, IndexError, RecursionError):
        return None
    name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
    return name if all(part.isidentifier() for part in name.split(".")) else None
