"""Valgrind's Callgrind: how it is started, and the files that it writes."""

import os
import platform
import re
import shutil
import subprocess
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from truecycles.errors import InputError

HASH_SEED = {"PYTHONHASHSEED": "0"}
SLOWDOWN = 100
"""About how many times longer counted code takes, for timeouts."""
_INSTALL = "`apt-get install valgrind`, or `dnf install valgrind`"

_CACHES = ("--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64")
_EVENTS = {
    "instructions": ("Ir",),
    "branches": ("Bc", "Bi"),
    "branch-misses": ("Bcm", "Bim"),
    "l1-misses": ("I1mr", "D1mr", "D1mw"),
    "cache-misses": ("ILmr", "DLmr", "DLmw"),
}
_WITHOUT_REP = [f"glibc.cpu.x86_rep_{name}_threshold={2**55:#x}" for name in ("stosb", "movsb")]
"""Valgrind counts `rep stosb` once for each byte. With these, glibc's memset and memcpy do without."""
_LOG = "valgrind.log"
_UNKNOWN, _KILLED = "valgrind: Unrecognised instruction", "Process terminating with default action"
_CHECKED_BYTES = 2**16
"""The start of a library holds its build ID and the size of everything in it."""


class Dump(NamedTuple):
    counts: Counter[str]
    files: set[str]
    """The program and libraries that ran."""
    functions: Counter[tuple[str, str]]
    """Own instructions, by name and library."""


def valgrind_missing() -> str | None:
    """Why counts cannot be simulated here, if so."""
    if sys.platform != "linux":
        return "simulated counts need Valgrind on Linux: use a container, or WSL"
    if not shutil.which("valgrind"):
        return f"simulated counts need Valgrind, which is not on the path: {_INSTALL}"
    if re.search(r"lib(clang_rt\.)?[at]san", os.environ.get("LD_PRELOAD", "")):
        return "Valgrind cannot run a program beside a sanitizer, and LD_PRELOAD names one"
    return None


def require_valgrind() -> None:
    if missing := valgrind_missing():
        raise InputError(missing)


def valgrind_version() -> str:
    run = subprocess.run(["valgrind", "--version"], capture_output=True, check=False)
    return run.stdout.decode(errors="replace").strip().removeprefix("valgrind-")


class Callgrind:
    """One start of Valgrind, with a folder for its files."""

    def __init__(self, folder: Path, *, quick: bool = False) -> None:
        """If `quick`, it counts only instructions."""
        folder.mkdir(exist_ok=True)
        self._folder, self._quick = folder, quick

    def command(self, *, whole: bool = False) -> list[str]:
        """The words before a program's own. Unless `whole`, it counts only when the program asks."""
        folder = str(self._folder).replace("%", "%%")
        # A child starts with a copy of its parent's counts, unless they have just been written out.
        children = ["--trace-children=yes", *(f"--dump-before={name}" for name in ("fork", "_Fork", "vfork"))]
        tunables = [*_WITHOUT_REP * (platform.machine() == "x86_64"), os.environ.get("GLIBC_TUNABLES")]
        variables = HASH_SEED | {"GLIBC_TUNABLES": ":".join(filter(None, tunables))}
        return [
            # Symbols from a server would make the names, and so the dumps, depend on the network.
            *("/usr/bin/env", "-u", "DEBUGINFOD_URLS", *(f"{k}={v}" for k, v in variables.items() if v)),
            *(shutil.which("valgrind") or "valgrind", "--tool=callgrind", "--command-line-only=yes", "-v"),
            *("--vgdb=no", *(() if self._quick else ("--cache-sim=yes", "--branch-sim=yes", *_CACHES))),
            *("--compress-strings=no", "--dump-line=no", "--separate-recs=1"),
            "--skip-plt=no",  # or what the stubs cost would outlive a request to zero the counts
            *(f"--callgrind-out-file={folder}/counts.%p", f"--log-file={folder}/{_LOG}.%p"),
            *(children if whole else ["--instr-atstart=no"]),
        ]

    @contextmanager
    def running(self, *, whole: bool = False) -> Iterator[list[str]]:
        """Give the block the `command` to start. If Valgrind stopped the program, the error says why."""
        try:
            yield self.command(whole=whole)
        except InputError as error:
            error.args = (self.complaint() or str(error),)
            raise
        if whole and (complaint := self.complaint()):  # a program may outlive a child that was stopped
            raise InputError(complaint)

    def take_dumps(
        self, process: int | None = None, *, functions: bool = False, trigger: str = ""
    ) -> list[Dump]:
        """Those written since the last time, by one process or by all, in order; or just at that option."""
        paths = self._folder.glob(f"counts.{process}.*" if process else "counts.*")
        dumps = []
        for path in sorted(paths, key=lambda path: (len(path.name), path.name)):
            if (text := path.read_text(errors="replace")) and (not trigger or f"Trigger: {trigger}" in text):
                dumps.append(parse_dump(text, functions=functions))
            path.unlink()
        return dumps

    def offer(self) -> tuple[str, str]:
        """Valgrind's version, and the instruction set that it gave the program."""
        log = "".join(self._logs())
        found = re.search(r"Using Valgrind-(\S+)", log), re.search(r"Arch and hwcaps: (.*)", log)
        version, offered = (match[1].strip() if match else "" for match in found)
        offered = re.sub(r"\w+Endian, ", "", offered) + ", no ERMS" * offered.startswith("AMD64")
        return version.partition("-")[0], offered

    def complaint(self) -> str | None:
        """Why Valgrind stopped the program, if it did. A process may try an instruction and live on."""
        logs = (log if _KILLED in log else log.replace(_UNKNOWN, "") for log in self._logs())
        return next(filter(None, map(complaint_in, logs)), None)

    def _logs(self) -> list[str]:
        """One for each process."""
        return [path.read_text(errors="replace") for path in sorted(self._folder.glob(f"{_LOG}.*"))]


def complaint_in(log: str) -> str | None:
    if places := re.findall(rf"{_UNKNOWN} at address .*\n.*? at 0x\w+: (.*)", log):
        return (
            f"Valgrind cannot run an instruction in {places[-1].strip()}. It lacks AVX-512, SVE and other "
            "recent extensions: build that code without -march=native, or try a newer Valgrind"
        )
    found = re.search(r"^(?:==\d+== )?(?:valgrind|vex|Callgrind): .*", log, re.MULTILINE | re.IGNORECASE)
    return f"Valgrind gave up: {found[0]}" if found else None


def parse_dump(text: str, *, functions: bool = False) -> Dump:
    """A file in Callgrind's format, written without compressed names."""
    events, totals = (re.search(rf"^{key}:(.*)\n", text, re.MULTILINE) for key in ("events", "totals"))
    if not (events and totals):
        raise InputError("Valgrind's counts were cut short: is the temporary folder full?")
    raw = dict(zip(events[1].split(), map(int, totals[1].split()), strict=False))  # last zeros are left out
    own = Counter[tuple[str, str]]()
    for function, instructions in _own_costs(text) if functions else ():
        own[function] += instructions
    counted = {name: parts for name, parts in _EVENTS.items() if parts[0] in events[1].split()}
    return Dump(
        Counter({name: sum(raw.get(part, 0) for part in parts) for name, parts in counted.items()}),
        set(re.findall(r"^ob=(/.*)", text, re.MULTILINE)),
        own,
    )


def _own_costs(text: str) -> Iterator[tuple[tuple[str, str], int]]:
    name = library = ""
    # The line after `calls=` holds what the callee cost.
    for key, value, cost in re.findall(
        r"^(?:calls=.*\n.*|(fn|ob)=(.*)|[-+*\d]\w* (\d+))", text, re.MULTILINE
    ):
        if key == "fn":
            name = "(no symbol)" if value.startswith("0x") else value
        elif key == "ob":
            library = "(unknown)" if value == "???" else os.path.basename(value)
        elif cost:
            yield (name, library), int(cost)


def checksums(files: set[str]) -> dict[str, str]:
    """By name, without a version or Python's tag. Ours and Valgrind's own hold only the loop."""
    found = {}
    for file in sorted(files):
        folder, name = os.path.split(file)
        if os.path.basename(folder) != "truecycles" and not name.startswith("vgpreload"):
            with suppress(OSError), open(file, "rb") as opened:
                found[re.sub(r"(\.cpython-.*|\.abi3)?\.so.*", ".so", name)] = (
                    f"{zlib.crc32(opened.read(_CHECKED_BYTES), os.path.getsize(file) % 2**32):08x}"
                )
    return found
