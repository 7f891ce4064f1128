"""Compiler targets and their flags, import re
from contextlib import suppress

from archspec's table."""

import re
from contextlib import suppress

from archspec.cpu import TARGETS, UnsupportedMicroarchitecture

from truecycles.cpu.facts import Facts
from truecycles.errors import InputError

_NEWEST = "999"
_TUNING = re.compile(r"-m(?:tune|cpu)=(?!generic)([\w.-]+)")

# The x86 designs that each target was made for, where archspec does not simply use the design's name.
_MADE_FOR = {
    "skylake": "Kaby Lake, Whiskey Lake, Coffee Lake, Comet Lake",
    "skylake_avx512": "Skylake-SP",
    "cascadelake": "Cooper Lake",
    "icelake": "Tiger Lake, Rocket Lake",
    "sapphirerapids": "Emerald Rapids, Granite Rapids",
    "alderlake": "Raptor Lake, Meteor Lake, Bartlett Lake",
    "arrowlake_s": "Lunar Lake",
    "mic_knl": "Knights Landing",
}


def best(facts: Facts, runnable: frozenset[str]) -> str | None:
    """The most specific target that needs nothing beyond the runnable features."""
    architecture = facts["architecture"]
    if architecture == "x86_64":
        return _best_x86(facts["vendor"], runnable)
    if architecture == "aarch64":
        return _best_arm(facts, runnable)
    if architecture not in TARGETS:
        return None
    # archspec lists no features for POWER and RISC-V, whose designs go by name.
    design = "".join(filter(str.isalnum, (facts["microarchitecture"] or "").lower()))
    named = [n for n in TARGETS if TARGETS[n].family.name == architecture and n.removesuffix("le") in design]
    return _newest(named, architecture)


def designed(facts: Facts) -> str | None:
    """The target made for this processor's design, even if some of its features are hidden."""
    if facts["architecture"] == "aarch64":
        return next(iter(_same_part(facts, list(TARGETS))), None)
    for design in facts["codename"], facts["microarchitecture"]:
        for name, designs in _MADE_FOR.items():
            if design in designs.split(", "):
                return name
    name = "".join(filter(str.isalnum, (facts["microarchitecture"] or "").lower()))
    return name if name in TARGETS and TARGETS[name].vendor == facts["vendor"] else None


def lacking(target: str, runnable: frozenset[str]) -> list[str]:
    """The features that a target needs beyond the runnable ones."""
    return sorted(TARGETS[target].features - runnable - ({"sse3"} if "pni" in runnable else set()))


def flags(target: str, design: str | None, compiler: str, version: str | None) -> str | None:
    """The instructions of the target, tuned for the design or the nearest one that the compiler knows."""
    try:
        own: str = TARGETS[target].optimization_flags(compiler, version or _NEWEST)
    except (UnsupportedMicroarchitecture, ValueError) as error:
        raise InputError(str(error)) from None
    for nearest in [TARGETS[design], *TARGETS[design].ancestors] if design and own else []:
        if nearest <= TARGETS[target] or nearest.family != TARGETS[target].family:
            continue
        with suppress(UnsupportedMicroarchitecture):
            if tuning := _TUNING.search(nearest.optimization_flags(compiler, version or _NEWEST)):
                untuned = [flag for flag in own.split() if not flag.startswith("-mtune=")]
                return " ".join([*untuned, f"-mtune={tuning[1]}"])
    return own or None


def _fitting(family: str, vendor: str | None, runnable: frozenset[str]) -> list[str]:
    return [
        name
        for name, target in TARGETS.items()
        if target.family.name == family
        and target.vendor.lower() == (vendor or "").lower()
        and not lacking(name, runnable)
    ]


def _newest(names: list[str], default: str) -> str:
    return max(names, key=lambda n: (len(TARGETS[n].ancestors), len(TARGETS[n].features)), default=default)


def _best_x86(vendor: str | None, runnable: frozenset[str]) -> str:
    # One masked feature must not drag a new processor down to an old model below its own level.
    level = _newest(_fitting("x86_64", "generic", runnable), "x86_64")
    return _newest([n for n in _fitting("x86_64", vendor, runnable) if TARGETS[n] > TARGETS[level]], level)


def _best_arm(facts: Facts, runnable: frozenset[str]) -> str:
    chip = (facts["microarchitecture"] or "").removeprefix("Apple M")
    if chip.isdecimal():  # macOS does not list every feature, but each chip extends the one before
        older = [name for name in TARGETS if name[0] == "m" and name[1:].isdecimal()]
        return _newest([name for name in older if int(name[1:]) <= int(chip[:4])], "aarch64")
    fitting = _fitting("aarch64", _arm_vendor(facts), runnable)
    return _newest(_same_part(facts, fitting) or fitting, "aarch64")


def _arm_vendor(facts: Facts) -> str:
    return "ARM" if facts["vendor"] == "Microsoft" else facts["vendor"] or ""


def _same_part(facts: Facts, names: list[str]) -> list[str]:
    part = (_arm_vendor(facts).lower(), f"{facts['model'] or 0:#05x}")
    return [name for name in names if (TARGETS[name].vendor.lower(), TARGETS[name].cpu_part) == part]
