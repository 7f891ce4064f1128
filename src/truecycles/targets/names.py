"""What a statement does with names: which it binds, reads or only calls."""

import ast
import functools
import pickle
from collections.abc import Iterator
from types import CodeType
from typing import Any

_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda


def own_nodes(body: list[Any]) -> Iterator[ast.AST]:
    """In the order of the text, without the insides of functions and classes."""
    for node in body:
        yield node
        if not isinstance(node, _SCOPES):
            yield from own_nodes(list(ast.iter_child_nodes(node)))


def local(body: list[ast.stmt]) -> set[str]:
    """The names that would be local if `body` were a function's."""
    return set(_local(pickle.dumps(body)))


@functools.lru_cache(maxsize=64)
def _local(pickled_body: bytes) -> tuple[str, ...]:
    tree: Any = ast.parse("async def function(): pass")
    tree.body[0].body += [_Enclosed().visit(statement) for statement in pickle.loads(pickled_body)]
    code = compile_function(tree, "<names>")
    return *code.co_varnames, *code.co_cellvars


def dropped(body: list[ast.stmt]) -> set[str]:
    """The names that `body` leaves unbound, by deleting them after it last binds them."""
    used, gone = set[str](), set[str]()
    for statement in reversed(body):
        mentions = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
        if isinstance(statement, ast.Delete):
            gone |= {node.id for node in mentions if isinstance(node.ctx, ast.Del)} - used
        else:
            used |= local([statement])
    return gone


def assigned(body: list[Any]) -> list[str]:
    """The names that these assignments set with `=`."""
    targets = [t for node in body if isinstance(node, ast.Assign) for t in node.targets]
    targets += [node.target for node in body if isinstance(node, ast.AnnAssign) and node.value]
    stores = [node for node in own_nodes(targets) if isinstance(node, ast.Name)]
    return list(dict.fromkeys(node.id for node in stores if isinstance(node.ctx, ast.Store)))


def never_read(body: list[ast.stmt]) -> list[str]:
    nodes = _all_nodes(body)
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    read = {n.id for n in nodes if isinstance(n, ast.Name) and (isinstance(n.ctx, ast.Load) or n in updated)}
    return [name for name in assigned(list(own_nodes(body))) if name not in read]


def only_called(body: list[ast.stmt]) -> set[str]:
    """The names that `body` calls and uses in no other way."""
    nodes = _all_nodes(body)
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    names = [node for node in nodes if isinstance(node, ast.Name)]
    if any(isinstance(node, ast.Global) for node in nodes):
        return set()
    return {name.id for name in names} - {name.id for name in names if name not in callees} - local(body)


def lists_locals(body: list[ast.stmt]) -> bool:
    """Whether it calls `locals()`, `vars()` or `dir()`."""
    calls = [node.func for node in own_nodes(body) if isinstance(node, ast.Call) and not node.args]
    return any(isinstance(callee, ast.Name) and callee.id in ("locals", "vars", "dir") for callee in calls)


def compile_function(tree: ast.Module, filename: str) -> CodeType:
    module = compile(ast.fix_missing_locations(tree), filename, "exec", dont_inherit=True)
    return next(value for value in module.co_consts if isinstance(value, CodeType))


def _all_nodes(body: list[ast.stmt]) -> list[ast.AST]:
    return [node for statement in body for node in ast.walk(statement)]


class _Enclosed(ast.NodeTransformer):
    """From 3.12 a comprehension's variables are listed with its function's, but not a generator's."""

    def visit(self, node: ast.AST) -> ast.AST:
        node = self.generic_visit(node)
        if isinstance(node, ast.DictComp):
            return ast.GeneratorExp(ast.Tuple([node.key, node.value], ast.Load()), node.generators)
        if isinstance(node, ast.ListComp | ast.SetComp):
            return ast.GeneratorExp(node.elt, node.generators)
        return ast.Pass() if isinstance(node, ast.ImportFrom) and node.names[0].name == "*" else node
