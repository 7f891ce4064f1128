"""Tells a benchmark's inputs from code, and finds the files that its command line or its source names."""

import contextlib
import fnmatch
import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath

from truecycles.gate.sides.binaries import is_machine_code, is_script
from truecycles.gate.sides.trees import TEST_FOLDERS, Revision

COMPILED = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".pyx", ".pxd", ".pxi", ".rs", ".f90", ".cu", ".zig")
_SCRIPTS = (
    *(".awk", ".bash", ".cjs", ".class", ".go", ".jar", ".java", ".jl", ".jq", ".js", ".lua", ".mjs", ".mk"),
    *(".php", ".pl", ".pm", ".py", ".r", ".rb", ".sed", ".sh", ".tcl", ".ts", ".wasm", "makefile"),
)
_DATA_FOLDERS = TEST_FOLDERS | {"testdata", "test_data", "test-data", "fixtures", "corpus"}
_LONGEST_NAME = 255
_WORD = re.compile(r"""[^\s'"=<>|&;(),]+""")
_LITERAL = re.compile(r"""^\s*#\s*include.*|"([^"\n]+)"|'([^'\n]+)'""", re.MULTILINE)


def is_code(file: Path) -> bool:
    return file.name.lower().endswith(_SCRIPTS + COMPILED) or is_script(file) or is_machine_code(file)


def in_test_folder(path: str, names: Collection[str] = TEST_FOLDERS) -> bool:
    return any(part.lower() in names for part in path.split("/")[:-1])


def is_input(path: str, revision: Revision) -> bool:
    """A Python package's data is under test, as its code is."""
    packaged = any(f"{parent}/__init__.py" in revision.files for parent in PurePosixPath(path).parents)
    return not (is_code(revision.original(path)) or (packaged and not in_test_folder(path)))


def data_files(revision: Revision) -> set[str]:
    return {p for p in revision.files if in_test_folder(p, _DATA_FOLDERS) and is_input(p, revision)}


def named_places(command: str, origin: Path, folder: Path) -> list[str]:
    """Each word of a command that runs in `folder`, as a path from the repository's root."""
    words, places, here = _WORD.findall(command), [], origin / folder
    with contextlib.suppress(ValueError):
        words += [word for word in shlex.split(command) if " " in word]
    for before, word in zip(["", *words], words, strict=False):
        place = Path(os.path.normpath(here / word.partition("::")[0]))
        if before == "cd":
            here = place
        elif origin in place.parents and all(len(os.fsencode(part)) <= _LONGEST_NAME for part in place.parts):
            places.append(place.relative_to(origin).as_posix())
    return places


def files_at(place: str, files: Collection[str]) -> set[str]:
    """That file, or those in that folder, or those that match that pattern."""
    if place in files:
        return {place}
    return {path for path in files if path.startswith(f"{place}/")} or set(fnmatch.filter(files, place))


def mentioned_inputs(sources: Iterable[Path], revision: Revision) -> set[str]:
    """Those whose path, name or folder ends a string in these files."""
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in sources if file.is_file())
    literals = {"".join(groups) for text in texts for groups in _LITERAL.findall(text)}
    names = {re.sub(r"^(\.*/)+|/$", "", literal) for literal in literals}
    return {p for p in revision.files if not names.isdisjoint(_spellings(p)) and is_input(p, revision)}


def _spellings(path: str) -> Iterator[str]:
    parts = path.split("/")
    yield from ("/".join(parts[start:]) for start in range(len(parts)))
    if len(parts) > 1:
        yield from ("/".join(parts[:-1]), parts[-2])
