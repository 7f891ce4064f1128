"""Users' code strings, compiled so that errors show their own lines."""

import ast
import inspect
import linecache
import re
import textwrap
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType


@dataclass(frozen=True)
class Source:
    text: str
    filename: str
    code: CodeType
    """As a module's code, which may await."""

    @property
    def awaits(self) -> bool:
        return bool(self.code.co_flags & inspect.CO_COROUTINE)

    def statements(self) -> list[ast.stmt]:
        """A new syntax tree, for the caller to change."""
        tree = ast.parse(self.text, self.filename)
        for node in ast.walk(tree):
            if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
                node.value = _one_copy(node.value)
        return tree.body


@lru_cache(maxsize=1024, typed=True)
def _one_copy(literal: str | bytes) -> str | bytes:
    """A cache such as re's finds its own key sooner than an equal one, which would favour one statement."""
    return literal


def parse(text: str, label: str) -> Source:
    """Raises the user's own SyntaxError, also for a stray `return`, `yield` or `break`."""
    text, filename = text.replace("\r\n", "\n"), f"<{label}>"
    if not re.search(r"^\S", text, re.MULTILINE):  # or dedent would only empty the blank lines of strings
        text = textwrap.dedent(text)
    linecache.cache[filename] = (len(text), None, [line + "\n" for line in text.split("\n")], filename)
    try:
        code = compile(text, filename, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except (
        ValueError,
        RecursionError,
        MemoryError,
    ) as error:  # a null byte, or nesting past the parser's limit
        raise SyntaxError(str(error) or "too deeply nested", (filename, 1, 0, None)) from None
    return Source(text, filename, code)
