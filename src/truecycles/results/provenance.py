"""Where results came from: their commit, and their cycles' source in the words that every table uses."""

import re
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from truecycles.results.records import Machine, Result
from truecycles.units import format_hz

UNIT = "unit"
"""The label of a program's result that is of a part of each run."""
FROM_GOOGLE = "google_benchmark"
"""The label of one that was read from Google Benchmark's file."""

_GIT_SECONDS = 10
_REUSE = 20
"""An answer serves for this many times as long as it took, so that a large repository slows no suite."""
_answers: dict[Path, tuple[float, str]] = {}


def with_commit(result: Result) -> Result:
    """With the commit that the current folder has checked out, if it is in a repository."""
    if not (found := re.search(r"^# branch\.oid ([0-9a-f]+)$", status := _git_status(), re.MULTILINE)):
        return result
    dirty = any(not line.startswith("#") for line in status.splitlines())
    return replace(result, machine=replace(result.machine, commit=found[1], dirty=dirty))


def _git_status() -> str:
    try:
        folder, started = Path.cwd(), time.monotonic()
        if started < _answers.get(folder, (0, ""))[0]:
            return _answers[folder][1]
        if not any((each / ".git").exists() for each in (folder, *folder.parents)):
            return ""
        words = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "--untracked-files=no"]
        run = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=False
        )
        status = run.stdout.decode(errors="replace")
    except subprocess.TimeoutExpired:
        status = ""
    except OSError:
        return ""
    _answers[folder] = started + _REUSE * (time.monotonic() - started), status
    return status


def is_compiled_block(result: Result) -> bool:
    """Whether it is of a TC_BENCH block, which has iterations and no garbage collector."""
    return {"file", "compiler"} <= result.extra.keys()


def unit_of(result: Result) -> str:
    """What its figures are the cost of."""
    if is_compiled_block(result) or FROM_GOOGLE in result.extra:
        return "iteration"
    return str(result.extra.get(UNIT, "run")) if result.program else "call"


def commit_text(machine: Machine) -> str:
    """Such as "commit 1a2b3c4 with changes", or nothing."""
    return f"commit {machine.commit[:7]}{' with changes' * bool(machine.dirty)}" if machine.commit else ""


def source_text(results: Sequence[Result]) -> str:
    """Such as "estimated at 2.39 GHz"."""
    labels = dict.fromkeys(source_label(result) for result in results)
    clocks = sorted(result.hz for result in results if result.hz)
    low, high = (format_hz(clocks[end] if clocks else None) for end in (0, -1))
    return f"{' or '.join(labels)} at {high if low == high else low.removesuffix(' GHz') + ' to ' + high}"


def source_label(result: Result) -> str:
    if any(warning.code == "untrusted-estimate" for warning in result.warnings):
        return "estimated (not trustworthy)"
    user_only = result.cycle_source == "counted" and not result.includes_kernel
    return "counted (user mode only)" if user_only else result.cycle_source
