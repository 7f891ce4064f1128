"""airspeed velocity's conventions: where a suite is, what is a benchmark in it, and what runs around one.

asv's own runner offers them only through private names, and would have to be installed beside each side.
"""

import inspect
import itertools
import os
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from truecycles.errors import InputError

_KINDS = ("time", "timeraw", "peakmem", "mem", "track")
_NAME = re.compile(rf"({'|'.join(_KINDS)})_.|(Time|Timeraw|PeakMem|Mem|Track)[A-Z_].")


def suite_folders(folder: Path) -> list[Path]:
    """Those that an asv.conf.json in this folder names."""
    files = (folder / name for name in ("asv.conf.json", "asv.conf.jsonc"))
    return [(folder / _benchmark_dir(file)).resolve() for file in files if os.path.isfile(file)]


def _benchmark_dir(file: Path) -> str:
    import json5  # few projects have such a file

    try:
        settings = json5.loads(file.read_text(encoding="utf-8", errors="replace"))
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot read {file}: {error}") from None
    named = settings.get("benchmark_dir", "benchmarks") if isinstance(settings, dict) else None
    if not isinstance(named, str):
        raise InputError(f"{file} must hold an object, whose benchmark_dir is a string")
    return named


def belongs_to(suite: Path, path: Path) -> bool:
    """asv imports only packages, so a suite's other folders may hold scripts."""
    folders = (folder for folder in path.parents if suite in folder.parents)
    return all((folder / "__init__.py").exists() for folder in folders) or defines_benchmarks(path)


def defines_benchmarks(path: Path) -> bool:
    """By its text, since importing a file runs it."""
    names = re.findall(r"^\s*def (\w+)", path.read_text(encoding="utf-8", errors="replace"), re.MULTILINE)
    return any(map(_NAME.match, names))


@dataclass(frozen=True)
class AsvBenchmark:
    module: ModuleType
    owner: type | None
    name: str
    kind: str

    def bound(self) -> "AsvCall":
        """On a new instance of its class."""
        holders = [self.owner(), self.module] if self.owner else [self.module]
        return AsvCall([getattr(holders[0], self.name), *holders])


class AsvCall:
    def __init__(self, sources: list[Any]) -> None:
        """Settings come from the function, or else its instance, or else its module."""
        self.function: Callable[..., object] = sources[0]
        self.setups = _hooks(sources, "setup")[::-1]
        self.teardowns = _hooks(sources, "teardown")
        self._sources = sources

    def setting(self, name: str, default: Any = None) -> Any:
        values = (getattr(source, name, None) for source in self._sources)
        return next((value for value in values if value is not None), default)

    def cases(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each combination of parameters, with a label that is the same in every process."""
        axes = list(self.setting("params", ()))
        axes = [axes] if axes and not isinstance(axes[0], tuple | list) else list(map(list, axes))
        given = list(map(str, self.setting("param_names", ())))[: len(axes)]
        names = _distinct(given + [f"param{number + 1}" for number in range(len(given), len(axes))])
        labels = [[_label(v, f"{n}{i}") for i, v in enumerate(a)] for n, a in zip(names, axes, strict=True)]
        joined = _distinct(list(map("-".join, itertools.product(*labels))))
        for label, values in zip(joined, itertools.product(*axes), strict=True):
            yield label, dict(zip(names, values, strict=True))

    def is_skipped(self, values: tuple[Any, ...]) -> bool:
        listed = (each if isinstance(each, tuple) else (each,) for each in self.setting("skip_params", ()))
        return bool(getattr(self.function, "skip_benchmark", False)) or values in listed

    def cache_key(self) -> object:
        """A method that two classes inherit may make something else for each."""
        maker = self.setting("setup_cache")
        if not inspect.ismethod(maker):
            return maker
        return maker.__func__, maker.__self__ if inspect.isclass(maker.__self__) else type(maker.__self__)

    def raw_source(self, *arguments: object) -> tuple[str, str]:
        """The statement and the setup that a `timeraw_` benchmark returns."""
        code = self.function(*arguments)
        parts = code if isinstance(code, tuple) else (code, "")
        if len(parts) != 2 or not all(isinstance(part, str) for part in parts):
            raise InputError(f"a timeraw_ benchmark returns code, or code and its setup, not {code!r:.60}")
        return textwrap.dedent(parts[0]), textwrap.dedent(parts[1])

    def raw_variables(self) -> dict[str, str]:
        given = self.setting("env", {})
        if not isinstance(given, dict) or None in given.values():
            raise InputError("the env of a timeraw_ benchmark must be a dict, with no None in it")
        return {str(name): str(value) for name, value in given.items()}

    def make_cache(self) -> object:
        for setup in self.setups:
            if not inspect.ismethod(setup) and takes_nothing(setup):
                setup()
        return self.setting("setup_cache")()


def benchmarks_in(module: ModuleType) -> Iterator[AsvBenchmark]:
    for name, value in list(vars(module).items()):
        if name.startswith("_"):
            continue
        owner = value if inspect.isclass(value) and not inspect.isabstract(value) else None
        members = inspect.getmembers(owner) if owner else [(name, value)]
        for member, function in members:
            if inspect.isfunction(function) or inspect.ismethod(function):
                match = _NAME.match(getattr(function, "benchmark_name", member).rpartition(".")[2])
                if match:
                    yield AsvBenchmark(module, owner, member, (match[1] or match[2]).lower())


def takes_nothing(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return False
    except ValueError:  # it has no signature to go by
        pass
    return True


def _hooks(sources: list[Any], name: str) -> list[Callable[..., object]]:
    found = (getattr(source, key) for source in sources for key in dir(source) if key.lower() == name)
    return list(filter(callable, found))


def _label(value: object, fallback: str) -> str:
    text = value if isinstance(value, str) else getattr(value, "__name__", None) or repr(value)
    plain = isinstance(text, str) and text.isprintable() and 0 < len(text) <= 60
    return text if plain and not re.search(r"0x[0-9a-fA-F]{6}|\{", text) else fallback


def _distinct(words: list[str]) -> list[str]:
    uses = Counter(words)
    return [f"{word}_{number}" if uses[word] > 1 else word for number, word in enumerate(words)]
