"""Builds the Python loop that runs a target, so that nothing stands between the loop and the code."""

import ast
import copy
from collections.abc import Mapping, Sequence
from types import CodeType, FunctionType
from typing import Any

FUNCTION = "_tc_function"
_ITEMS, _ITEM, _VALUE = "_tc_items", "_tc_item", "_tc_value"


def build_loop(
    body: list[ast.stmt],
    *,
    filename: str,
    namespace: dict[str, Any],
    bound: Mapping[str, object],
    inputs: Sequence[str],
    awaits: bool,
    keep_value: bool = False,
) -> FunctionType:
    """A function that runs `body` once for each item of its argument.

    `bound` are fixed locals, and `inputs` the names that each item is unpacked into. With `keep_value`
    it returns the last value of the body's final expression.
    """
    header = f"{'async ' if awaits else ''}def loop({', '.join([_ITEMS, *bound])}):"
    tree = ast.parse(
        f"{header}\n {_VALUE} = None\n for {', '.join(inputs) or _ITEM} in {_ITEMS}: pass\n return {_VALUE}"
    )
    for node in ast.walk(tree):
        _hide_position(node)
    function: Any = tree.body[0]
    body = copy.deepcopy(body) or [ast.Pass()]
    if keep_value and isinstance(last := body[-1], ast.Expr):
        body[-1] = ast.copy_location(ast.Assign([ast.Name(_VALUE, ast.Store())], last.value), last)
    function.body[1].body = body
    code = _compile(tree, filename)
    # A name that the setup made stays shared when the body assigns to it, as in `total += 1`.
    if shared := {*code.co_varnames, *code.co_cellvars} & namespace.keys() - {*inputs, *bound}:
        function.body.insert(0, ast.Global(sorted(shared)))
        code = _compile(tree, filename)
    return FunctionType(code.replace(co_name="<module>"), namespace, argdefs=tuple(bound.values()))


def call_statement(arguments: Sequence[str], keywords: Mapping[str, str], *, awaits: bool) -> list[ast.stmt]:
    """`FUNCTION(arguments, keywords)`, where both hold the names of locals."""

    def load(name: str) -> ast.expr:
        return ast.Name(name, ast.Load())

    named = [ast.keyword(keyword, load(name)) for keyword, name in keywords.items()]
    call = ast.Call(load(FUNCTION), [load(name) for name in arguments], named)
    return [ast.Expr(ast.Await(call) if awaits else call)]


def only_called(body: list[ast.stmt]) -> set[str]:
    """The names that `body` calls and uses in no other way."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    if any(isinstance(node, ast.Global) for node in nodes):
        return set()
    return {name.id for name in names} - {name.id for name in names if name not in callees}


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


def _copy_code(code: CodeType) -> CodeType:
    constants = tuple(_copy_code(value) if isinstance(value, CodeType) else value for value in code.co_consts)
    return code.replace(co_consts=constants)


def _compile(tree: ast.Module, filename: str) -> CodeType:
    module = compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True)
    return next(value for value in module.co_consts if isinstance(value, CodeType))


def _hide_position(node: Any) -> None:
    """The loop's own lines must not point into the user's text."""
    if hasattr(node, "lineno"):
        node.lineno = node.end_lineno = 1
        node.col_offset = node.end_col_offset = 0
