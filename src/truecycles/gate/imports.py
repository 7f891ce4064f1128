"""Makes a worker import the project from its own tree, however the project is installed."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from truecycles.gate.messages import Brief


class OwnTree:
    """An import hook. Editable installs point at the working tree, so it moves what they find."""

    def __init__(self, brief: Brief) -> None:
        self.root = Path(brief.root)
        self.imported: list[str] = []
        """The files of this tree that have been loaded."""
        self.stray: str | None = None
        """A module of the project that got past the hook, as one installed by plain `pip install` does."""
        self._seen: set[str] = set()
        self._inside = brief.root + os.sep
        self._library = os.path.dirname(os.__file__) + os.sep
        self._python_path = brief.python_path
        self._foreign = [Path(folder) for folder in brief.foreign]
        self._names = set(brief.own_names) - sys.stdlib_module_names
        prefixes = {Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)}
        # An environment inside the working tree is not the project.
        self._environments = [p for p in prefixes if any(p.is_relative_to(f) for f in self._foreign)]

    def install(self) -> None:
        os.environ["PYTHONPATH"] = os.pathsep.join(self._python_path)  # for the benchmarks' own children
        entries = [*self._python_path, *(str(self._counterpart(entry) or entry) for entry in sys.path)]
        sys.path[:] = dict.fromkeys(entries)
        sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if not spec:
            return None
        folders = list(spec.submodule_search_locations or ())
        if not spec.has_location:  # a namespace package
            if any(map(self._counterpart, folders)):
                spec.submodule_search_locations = [str(self._counterpart(f) or f) for f in folders]
            return spec
        own = self._counterpart(spec.origin or "")
        if not own:
            return spec
        folder = own.parent.parent if own.name.startswith("__init__.") else own.parent
        if moved := PathFinder.find_spec(name, [str(folder)]):
            return moved
        hint = "" if own.suffix == ".py" else "; compile it in each tree with --build"
        raise ModuleNotFoundError(f"this side's tree has no module {name!r}{hint}", name=name)

    def audit(self) -> None:
        """Look at the modules loaded since the last time."""
        for name, module in list(sys.modules.items()):
            if name in self._seen or not isinstance(module, ModuleType):
                continue
            self._seen.add(name)
            file = object.__getattribute__(module, "__dict__").get("__file__")  # without waking a lazy module
            if not isinstance(file, str):
                continue
            file = os.path.abspath(file)
            if file.startswith(self._inside):
                self.imported.append(file.removeprefix(self._inside).replace(os.sep, "/"))
            elif name in self._names or (self._counterpart(file) and not _is_ours(name)):
                self.stray = self.stray or f"{name} from {file}"

    def _counterpart(self, place: str) -> Path | None:
        """Where this tree has what is at a place in another copy."""
        if not place or "site-packages" in place or place.startswith(self._library):
            return None
        path = Path(place).resolve()
        if any(map(path.is_relative_to, self._environments)):
            return None
        return next((self.root / path.relative_to(f) for f in self._foreign if path.is_relative_to(f)), None)


def _is_ours(name: str) -> bool:
    """The worker's own code may be an editable install inside the working tree."""
    return name.partition(".")[0] in ("truecycles", "__main__")
