"""Tells the benchmarks in a C or C++ file from the code under test that it may hold too."""

import os
import re
from pathlib import Path

from truecycles.gate.sides.inputs import COMPILED
from truecycles.gate.sides.trees import Revision

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|(?<!\\)\n|\S)""", re.DOTALL
)
_BENCHMARK = re.compile(r"TC_BENCH \( (\w+) \)$|\bState &")
_BUILD_FILES = ("cmakelists.txt", "makefile", "meson.build", "build", "build.bazel")
_SCOPES = {"namespace", "extern", "struct", "class", "union"}
_AFTER_A_NAME = {"=", "[", "{", ",", ";"}


def benchmark_sources(tree: Revision, newest: Revision, header: str) -> set[str]:
    """The newest files that include that header, but for those with code under test.

    A tree that has none also needs the rules that build them.
    """
    sources = _including(header, newest)
    if not any(path.endswith(COMPILED) and path not in sources for path in newest.files):
        return sources - tree.files.keys()
    if not _including(header, tree):
        words = [os.fsencode(word) for p in map(Path, sources) for word in (p.name, f"({p.parent.name})")]
        rules = (path for path in newest.files if os.path.basename(path).lower() in _BUILD_FILES)
        return sources | {p for p in rules if any(word in newest.original(p).read_bytes() for word in words)}
    both = sources & tree.files.keys()
    return sources - {path for path in both if changes_code(tree.original(path), newest.original(path))}


def _including(header: str, revision: Revision) -> set[str]:
    """Without a copy of the header's own library."""
    home, include = f"include/{header}", re.compile(rb"#\s*include\s*[<\"]\S*" + header.encode())
    copies = tuple(path.removesuffix(home) for path in revision.files if path.endswith(f"/{home}"))
    files = (path for path in revision.files if path.endswith(COMPILED) and not path.startswith(copies))
    return {
        p for p in files if (file := revision.original(p)).is_file() and include.search(file.read_bytes())
    }


def changes_code(old: Path, new: Path) -> bool:
    """Whether a function that is no benchmark has changed, or a macro or a declaration that one uses."""
    return bool(functions_in(old)[1] - functions_in(new)[1])


def functions_in(file: Path) -> tuple[dict[str, str], set[str]]:
    """The body of each TC_BENCH block by name; and those of the functions that are no benchmarks, with the
    macros and declarations that they use. All are without comments or layout."""
    blocks, bodies, declared = {}, list[list[str]](), dict[str, list[list[str]]]()
    head, body, depth = list[str](), list[str](), 0
    tokens = filter(None, _TOKEN.findall(file.read_text(encoding="utf-8-sig", errors="replace")))
    for token in tokens:
        if token == "#" and not depth:
            directive = list(iter(lambda: next(tokens, "\n"), "\n"))
            if directive[:1] == ["define"] and directive[1:]:
                declared.setdefault(directive[1], []).append(directive)
        elif token == "\n":
            continue
        elif depth or (token == "{" and (")" in head or "=" in head or _SCOPES.isdisjoint(head))):
            body.append(token)
            if not (depth := depth + (token == "{") - (token == "}")):
                if ")" not in head:  # an initialiser, or an enum's values
                    head, body = head + body, []
                    continue
                if not (match := _BENCHMARK.search(" ".join(head))):
                    bodies.append(body)
                elif match[1]:
                    blocks[match[1]] = " ".join(body)
                head, body = [], []
        elif token in ";{}":
            for name, following in zip(head, [*head[1:], ";"], strict=False):
                if following in _AFTER_A_NAME and name.isidentifier() and not head[0].startswith("BENCHMARK"):
                    declared.setdefault(name, []).append(head)
            head = []
        else:
            head.append(token)
    for tokens_used in bodies:  # it grows
        bodies += [each for name in tokens_used for each in declared.pop(name, ())]
    return blocks, {" ".join(each) for each in bodies}
