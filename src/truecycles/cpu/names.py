"""Turns the many spellings of a feature into Linux's."""

from truecycles.cpu.arm import features as arm
from truecycles.cpu.facts import Facts
from truecycles.cpu.x86 import features as x86
from truecycles.errors import InputError

# Linux's name: what compilers, manuals and macOS call it. Letter case and punctuation never matter.
_X86_ALIASES = {
    "3dnowprefetch": "prefetchw prfchw",
    "abm": "lzcnt",
    "aes": "aesni",
    "apx_f": "apx",
    "avx": "avx1",
    "avx10_1": "avx10.1-256 avx10.1-512",
    "avx10_2": "avx10.2-256 avx10.2-512",
    "avx512f": "avx512",
    "avx512ifma": "avx512ifma52",
    "bmi1": "bmi",
    "clflush": "clfsh",
    "clflushopt": "clfsopt",
    "constant_tsc": "tsci invariant_tsc invtsc",
    "cx16": "cmpxchg16b",
    "cx8": "cmpxchg8b",
    "dts": "ds",
    "est": "eist",
    "flush_l1d": "l1df",
    "fma": "fma3",
    "fpu": "x87",
    "fsgsbase": "rdwrfsgs",
    "ht": "htt",
    "hypervisor": "vmm",
    "intel_pt": "ipt",
    "key_locker": "kl",
    "lahf_lm": "lahf sahf lahf_sahf",
    "lm": "em64t",
    "monitor": "mon mwait",
    "nx": "xd",
    "pclmulqdq": "pclmul clmul",
    "pdpe1gb": "1gbpage",
    "pni": "sse3",
    "prefetchiti": "prefetchi",
    "rdrand": "rdrnd",
    "sha_ni": "sha",
    "shstk": "cet_ss",
    "tsc": "rdtsc",
    "tsc_adjust": "tsc_thread_offset",
    "tsc_deadline_timer": "tsctmr tsc_deadline",
    "xtpr": "tpr",
    "zero_fcs_fds": "fpu_csds",
}
_ARM_ALIASES = {
    "asimd": "neon advsimd simd",
    "asimddp": "dotprod",
    "asimdfhm": "fhm fp16fml",
    "asimdhp": "fp16",
    "asimdrdm": "rdm rdma",
    "atomics": "lse",
    "crc32": "crc",
    "dcpodp": "dpb2",
    "dcpop": "dpb",
    "frint": "frintts",
    "ilrcpc": "lrcpc2 rcpc2",
    "jscvt": "jsconv",
    "lrcpc": "rcpc",
    "mte": "memtag",
    "paca": "pauth",
    "sha2": "sha256",
    "sveaes": "sve2-aes",
    "svebitperm": "sve2-bitperm",
    "svesha3": "sve2-sha3",
    "svesm4": "sve2-sm4",
    "uscat": "lse2",
}


def _squash(name: str) -> str:
    name = name.lower().removeprefix("feat_").replace("avx1.0", "avx")  # macOS's AVX1.0 is not AVX10
    return "".join(filter(str.isalnum, name))


def _index(known: set[str], aliases: dict[str, str]) -> dict[str, str]:
    spellings = {_squash(alias): name for name, listed in aliases.items() for alias in listed.split()}
    return spellings | {_squash(name): name for name in known}


def _levels() -> dict[str, list[str]]:
    levels: dict[str, list[str]] = {}
    needed: list[str] = []
    for name, added in x86.LEVELS.items():
        levels[_squash(name)] = needed = [*needed, *added]
    return levels | {"x8664": levels["x8664v1"]}


_X86 = _index(x86.known(), _X86_ALIASES)
_ARM = _index(arm.known(), _ARM_ALIASES)
_LEVELS = _levels()


def resolve(requests: tuple[str, ...], facts: Facts) -> list[str]:
    """The features that some requests name. Each is a name, a level, or several between commas."""
    own, other = (_ARM, _X86) if facts["architecture"] in ("aarch64", "arm") else (_X86, _ARM)
    found = []
    for word in " ".join(requests).replace(",", " ").split():
        key = _squash(word)
        if key in _LEVELS:
            found += _LEVELS[key]
        else:
            found.append(_listed(key, facts["features"], own) or other.get(key) or _refuse(word, own))
    return list(dict.fromkeys(found))


def possible(features: list[str], facts: Facts) -> list[str]:
    """Those of the features that a processor of this architecture might have."""
    own = {None: _X86 | _ARM, "x86": _X86, "aarch64": _ARM, "arm": _ARM}.get(_family(facts), {})
    return [name for name in features if name in own.values()]


def is_known(word: str) -> bool:
    """Whether a feature goes by this name."""
    return _squash(word) in _X86 or _squash(word) in _ARM


def _listed(key: str, features: list[str], index: dict[str, str]) -> str | None:
    """Linux's name for the key. A recording may list names that no table has, or 32-bit Arm's."""
    if index.get(key) in features:
        return index[key]
    return next((name for name in features if _squash(name) == key), index.get(key))


def _refuse(word: str, index: dict[str, str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(_squash(word)[:64], index, n=1)
    hint = (
        f"did you mean {index[close[0]]}?" if close else "use a name such as avx2, or x86-64-v1 to x86-64-v4"
    )
    raise InputError(f"unknown feature {word!r}; {hint}")


def x86_spellings(words: list[str]) -> set[str]:
    """Linux's names for those of the words that are x86 features."""
    return {_X86[key] for key in map(_squash, words) if key in _X86}


def lacking(built_for: Facts, run_on: Facts) -> list[str]:
    """The instruction sets that code built for one processor may use and another cannot run."""
    wanted = _runnable(built_for)
    wanted = wanted & x86.INSTRUCTIONS.keys() if _family(built_for) == "x86" else wanted - arm.SYSTEM
    # Arm's aes is of no use to x86 code.
    return sorted(wanted - _runnable(run_on) if _family(built_for) == _family(run_on) else wanted)


def _runnable(facts: Facts) -> set[str]:
    return set(facts["features"] if facts["usable_features"] is None else facts["usable_features"])


def _family(facts: Facts) -> str | None:
    architecture: str | None = facts["architecture"]
    return "x86" if architecture == "x86_64" else architecture
