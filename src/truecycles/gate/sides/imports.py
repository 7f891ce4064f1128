"""Makes a process import the project from its own tree, however that is installed, and lists what it loads.

A copy of this file is the `sitecustomize` of the benchmarks' child processes, so it imports next to nothing.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


class OwnTree:
    """An import hook. Editable installs point at the working tree, so it moves what they find."""

    def __init__(self, root: str, foreign: list[str], environments: list[str]) -> None:
        self.root = root
        self.isolated = False
        self._foreign, self._environments = foreign, environments
        self._library = os.path.dirname(os.__file__) + os.sep
        self._missed: list[str] = []
        self._told: set[str] = set()

    def install(self, first: Sequence[str] = ()) -> None:
        sys.path[:] = dict.fromkeys([*first, *(self._counterpart(entry) or entry for entry in sys.path)])
        sys.meta_path.insert(0, self)

    def share_path(self) -> None:
        """Give children the folders of this tree that pytest or a conftest file has put on the path."""
        entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        own = [entry for entry in map(str, sys.path) if is_within(entry, self.root) and entry not in entries]
        at = 1 + max((i for i, entry in enumerate(entries) if is_within(entry, self.root)), default=0)
        os.environ["PYTHONPATH"] = os.pathsep.join([*entries[:at], *own, *entries[at:]])

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if not spec:
            self._missed.append(name)
            return None
        folders = list(spec.submodule_search_locations or ())
        if not spec.has_location:  # a namespace package
            if any(map(self._counterpart, folders)):
                spec.submodule_search_locations = [self._counterpart(f) or f for f in folders]
            return spec
        own = self._counterpart(spec.origin or "")
        if not own:
            return spec
        from importlib.machinery import PathFinder

        folder, file = os.path.split(own)
        folder = os.path.dirname(folder) if file.startswith("__init__.") else folder
        if moved := PathFinder.find_spec(name, [folder]):
            return moved
        self._missed.append(name)
        raise ModuleNotFoundError(f"this side's tree has no module {name!r}", name=name)

    def modules(self) -> dict[str, str]:
        """The file of each module that is not in the standard library, and has not been told of."""
        found = {}
        for name, module in list(sys.modules.items()):
            if name not in self._told and issubclass(type(module), type(sys)):
                file = object.__getattribute__(module, "__dict__").get("__file__")  # a lazy one sleeps on
                if isinstance(file, str) and ("site-packages" in file or not file.startswith(self._library)):
                    found[name] = os.path.abspath(file)
        return found

    def news(self) -> dict[str, Any]:
        """The fields of a `Loaded`."""
        modules, libraries = self.modules(), sorted(_shared_libraries() - self._told)
        self._told.update(sys.modules, libraries)
        missed, self._missed = sorted(set(self._missed)), []
        return {"modules": modules, "libraries": libraries, "missed": missed, "isolated": self.isolated}

    def _counterpart(self, place: str) -> str | None:
        """Where this tree has what is at a place in another copy."""
        if not place or "site-packages" in place or place.startswith(self._library):
            return None
        path = os.path.realpath(place)
        if "site-packages" in path or any(is_within(path, folder) for folder in self._environments):
            return None
        return next((self.root + path[len(f) :] for f in self._foreign if is_within(path, f)), None)


def is_within(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def is_library(path: str) -> bool:
    return path.endswith((".so", ".pyd", ".dylib", ".dll")) or (".so." in path and path[-1].isdigit())


def watch_children(tree: OwnTree, folder: str, python_path: list[str]) -> None:
    """Pass the hook on, and notice a Python process that is started out of its reach."""
    import functools
    import subprocess

    os.environ["PYTHONPATH"] = os.pathsep.join([folder, *python_path])
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def watched(process: Any, *args: Any, **options: Any) -> None:
        start(process, *args, **options)
        given, environment = process.args, options.get("env")
        words = list(map(str, given)) if isinstance(given, list | tuple) else str(given).split()
        if words and (
            os.path.basename(words[0]).startswith("python")
            or os.path.dirname(words[0]) == os.path.dirname(sys.executable)
        ):
            flags = "".join(word for word in words[1:4] if word[1:].isalpha() and word[0] == "-")
            inherits = folder in (os.environ if environment is None else environment).get("PYTHONPATH", "")
            bare = "I" in flags and "S" in flags  # so it finds no installed copy either
            tree.isolated |= ("I" in flags or "E" in flags or not inherits) and not bare

    subprocess.Popen.__init__ = watched  # type: ignore[method-assign, assignment]


def join_in(tree: OwnTree) -> None:
    """In a child process, as its `sitecustomize`."""
    import atexit

    folder, this = os.path.dirname(__file__), sys.modules.pop(__name__)
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    tree.install()

    @atexit.register
    def tell() -> None:
        text = ascii(tree.news())
        try:
            with open(os.path.join(folder, f"{hash(text)}.loaded"), "x", encoding="ascii") as file:
                file.write(text)
        except OSError:  # an earlier child loaded the same
            pass

    try:
        __import__(__name__)  # the one that this file hides
    except ImportError:
        sys.modules[__name__] = this


def _shared_libraries() -> set[str]:
    try:
        with open("/proc/self/maps", "rb") as maps:
            code = [line for line in maps.read().split(b"\n") if b"xp " in line and b"/" in line]
    except OSError:  # extension modules are still seen
        return set()
    return {os.fsdecode(line[line.index(b"/") :]) for line in code}
