"""The answer of `identify()`."""

import marshal

from truecycles import _core
from truecycles.cpu.facts import CUT, Facts
from truecycles.errors import InputError


class Processor:
    """A processor, live or recorded. Each key of `to_dict()` is also an attribute; None is unknown."""

    architecture: str | None
    vendor: str | None
    brand: str | None
    hypervisor: str | None
    family: int | None
    model: int | None
    stepping: int | None
    microarchitecture: str | None
    codename: str | None
    level: str | None
    features: list[str]
    usable_features: list[str] | None
    packages: int | None
    cores: int | None
    threads: int | None
    core_types: list[Facts]
    clocks: Facts
    pmu: Facts

    _facts: Facts
    _live: bool
    _runnable: frozenset[str]
    _cut: bool

    def __init__(self, facts: Facts, live: bool = False) -> None:
        usable = facts["usable_features"]
        vars(self).update(
            _facts={key: value for key, value in facts.items() if key != CUT},
            _live=live,
            _runnable=frozenset(facts["features"] if usable is None else usable),
            _cut=CUT in facts or not facts["features"],
        )

    def to_dict(self) -> Facts:
        """The facts as plain JSON data, which is the caller's to change."""
        return _copy(self._facts)

    def supports(self, *features: str) -> bool:
        """Can code use all of these features, or levels such as `x86-64-v3`? False if unknown."""
        return not self._unconfirmed(features)

    def missing(self, *features: str) -> list[str]:
        """Those of the features that code cannot use here, in Linux's spelling.

        Where a recording does not say what the OS enabled, a feature that is present counts. A name
        that no processor has raises InputError. Linux grants AMX to a process only on request, so
        asking the live processor about an AMX feature makes that request.

        InputError also says when the answer is unknown, because the list of features is absent or cut short.
        """
        from truecycles.cpu import names

        missing = self._unconfirmed(features)
        if self._cut and (unknown := names.possible(missing, self._facts)):
            raise InputError(
                f"unknown: {', '.join(unknown)}; this processor's list of features is absent or cut short"
            )
        return missing

    def compiler_target(self) -> str | None:
        """archspec's name for the newest target whose code runs here, such as `zen4`."""
        from truecycles.cpu import targets

        return targets.best(self._facts, self._runnable)

    def compiler_flags(self, compiler: str = "gcc", version: str | None = None) -> str | None:
        """That target's flags, tuned for this design, for a compiler's version or else its newest."""
        from truecycles.cpu import targets

        target = self.compiler_target()
        return target and targets.flags(target, targets.designed(self._facts), compiler, version)

    def compiler_note(self) -> str | None:
        """Why the target is not the one made for this design, as when a hypervisor hides a feature."""
        from truecycles.cpu import targets

        design = targets.designed(self._facts)
        if not (design and self._runnable and (lacking := targets.lacking(design, self._runnable))):
            return None
        if design == self.compiler_target():  # an Apple chip goes by its name
            return None
        return f"{design} needs {', '.join(lacking)}, which this system does not list"

    def _unconfirmed(self, features: tuple[str, ...]) -> list[str]:
        from truecycles.cpu import names

        return [name for name in names.resolve(features, self._facts) if not self._can_run(name)]

    def _can_run(self, name: str) -> bool:
        if name not in self._runnable:
            return False
        return _core.request_tiles() if self._live and name.startswith("amx_") else True

    def __getattr__(self, name: str) -> object:
        if name.startswith("_") or name not in self._facts:
            raise AttributeError(f"'Processor' object has no attribute {name!r}")
        return _copy({name: self._facts[name]})[name]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("a Processor is read-only")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._facts]

    def __eq__(self, other: object) -> bool:
        return self._facts == other._facts if isinstance(other, Processor) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._runnable)

    def __repr__(self) -> str:
        return f"<Processor {self.brand or self.vendor!r}, {self.microarchitecture or 'unknown design'}>"


def _copy(facts: Facts) -> Facts:
    copied: Facts = marshal.loads(marshal.dumps(facts))
    return copied
