"""Builds the Python loop that runs a target, so that nothing stands between the loop and the code."""

import ast
import copy
import dis
import functools
import pickle
from collections.abc import Collection, Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

from truecycles.targets import names

FUNCTION = "_tc_function"
_ITEMS, _ITEM, _VALUE = "_tc_items", "_tc_item", "_tc_value"
_KEPT, _NAMESPACE = "_tc_kept", "_tc_namespace"


class Scope:
    """The names of one target's loops, which together act as one long loop.

    A name that the code binds is shared if the namespace has it, as in `total += 1`. Otherwise it is a
    local, and waits in `kept` between batches.
    """

    def __init__(
        self,
        code: list[ast.stmt],
        namespace: dict[str, Any],
        *,
        bound: Mapping[str, object] | None = None,
        inputs: Sequence[str] = (),
        rebound: Collection[str] = (),
        borrowed: Collection[str] = (),
        kept: dict[str, object] | None = None,
    ) -> None:
        """`bound` are fixed locals, and `inputs` the names that each item is unpacked into.

        `rebound` inputs stand in for the namespace's own during a batch. `borrowed` names are the
        namespace's, but local during a batch.
        """
        self.kept = {} if kept is None else kept
        self.namespace = namespace
        self.bound = {_KEPT: self.kept, _NAMESPACE: namespace, **(bound or {})}
        self._code, self._inputs = code, inputs
        binds = names.local(code) - {*inputs}
        declared = {name for n in names.own_nodes(code) if isinstance(n, ast.Global) for name in n.names}
        borrowed = sorted({*borrowed} - {*inputs, *self.bound, *declared})
        rebound = sorted({*rebound} - {*borrowed})
        own = sorted(binds - namespace.keys() - names.dropped(code))  # to keep one of those would raise
        shared = sorted((binds & namespace.keys() | {*rebound, *declared}) - {*borrowed})

        self._enter = [f"global {name}" for name in shared]
        self._enter += [f"if {name!r} in {_KEPT}: {name} = {_KEPT}.pop({name!r})" for name in own]
        self._enter += [f"if {name!r} in {_NAMESPACE}: {name} = {_NAMESPACE}[{name!r}]" for name in borrowed]
        self._enter += [f"_tc_outer_{name} = {name}" for name in rebound]
        homes = dict.fromkeys(own, _KEPT) | {name: _NAMESPACE for name in borrowed if name in binds}
        self._leave = [f"try: {home}[{name!r}] = {name}\n  except: pass" for name, home in homes.items()]
        self._leave += [f"{name} = _tc_outer_{name}" for name in rebound]
        if inputs and binds:
            # A name may hold the last input, which must be freed with the next batch's, not by its call.
            self._leave.append(f"{_ITEMS}[-1], {_KEPT}['_tc_last'] = {_KEPT}.get('_tc_last'), {_ITEMS}[-1]")

    def with_code(self, code: list[ast.stmt]) -> "Scope":
        """For other code that sees the same names, but for the inputs."""
        return Scope(self._code + code, self.namespace, kept=self.kept)

    def loop(
        self,
        body: list[ast.stmt],
        filename: str,
        *,
        awaits: bool = False,
        keep_value: bool = False,
    ) -> FunctionType:
        """A function that runs `body` once for each item of its argument.

        With `keep_value` it returns the last value of the body's final expression.
        """
        lines = [
            f"{'async ' * awaits}def loop({', '.join([_ITEMS, *self.bound])}):",
            *self._enter,
            f"{_VALUE} = None",
            f"try:\n  for {', '.join(self._inputs) or _ITEM} in {_ITEMS}: pass",
            "\n  ".join(["finally:", *(self._leave or ["pass"])]),
            f"return {_VALUE}",
        ]
        frame = "\n ".join(lines)
        if any(isinstance(node, ast.Constant) for statement in body for node in ast.walk(statement)):
            code = _compiled(frame, copy.deepcopy(body), filename, keep_value)  # rivals share their literals
        else:
            code = _compiled_once(frame, pickle.dumps(body), filename, keep_value)
        return FunctionType(_copy_code(code), self.namespace, argdefs=tuple(self.bound.values()))


@functools.lru_cache(maxsize=64)
def _compiled_once(frame: str, pickled_body: bytes, filename: str, keep_value: bool) -> CodeType:
    """Remember the few loops that a suite's benchmarks need again and again."""
    return _compiled(frame, pickle.loads(pickled_body), filename, keep_value)


def _compiled(frame: str, body: list[ast.stmt], filename: str, keep_value: bool) -> CodeType:
    """Compile a loop around its body, which is changed on the way."""
    tree: Any = ast.parse(frame)
    for node in ast.walk(tree):
        _hide_position(node)
    body = body or [ast.Pass()]
    if keep_value and isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Assign([ast.Name(_VALUE, ast.Store())], last.value), last)
    tree.body[0].body[-2].body[0].body = body
    for node in names.own_nodes(body):
        if isinstance(node, ast.AnnAssign):
            node.simple = 0  # as if in brackets, which lets the name be a global
        elif isinstance(node, ast.Global):
            node.names = ["_tc_declared"]  # its names are declared at the top, before any use
    return names.compile_function(tree, filename).replace(co_name="<module>")


def call_statement(arguments: Sequence[str], keywords: Mapping[str, str], *, awaits: bool) -> list[ast.stmt]:
    """`FUNCTION(arguments, keywords)`, where both hold the names of locals."""

    def load(name: str) -> ast.expr:
        return ast.Name(name, ast.Load())

    named = [ast.keyword(keyword, load(name)) for keyword, name in keywords.items()]
    call = ast.Call(load(FUNCTION), [load(name) for name in arguments], named)
    return [ast.Expr(ast.Await(call) if awaits else call)]


def is_loop(code: CodeType) -> bool:
    return code.co_varnames[:1] == (_ITEMS,)


def relocate(function: FunctionType) -> FunctionType:
    """The same function with its bytecode at another address."""
    moved = FunctionType(
        _copy_code(function.__code__),
        function.__globals__,
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    moved.__kwdefaults__, moved.__qualname__ = function.__kwdefaults__, function.__qualname__
    return moved


def is_slow_to_specialise(code: CodeType) -> bool:
    """CPython 3.11 does not count the turns of a `while` loop, and waits for several calls instead."""
    inner = (value for value in code.co_consts if isinstance(value, CodeType))
    loops = any(step.opname.startswith("POP_JUMP_BACKWARD") for step in dis.get_instructions(code))
    return loops or any(map(is_slow_to_specialise, inner))


def _copy_code(code: CodeType) -> CodeType:
    constants = tuple(_copy_code(value) if isinstance(value, CodeType) else value for value in code.co_consts)
    return code.replace(co_consts=constants)


def _hide_position(node: Any) -> None:
    """The loop's own lines must not point into the user's text."""
    if hasattr(node, "lineno"):
        node.lineno = node.end_lineno = 1
        node.col_offset = node.end_col_offset = 0
