"""After the timing, one more pair of workers samples the stacks of the worst regressions."""

from pathlib import Path

from msgspec.structs import replace

from truecycles.gate.manager import Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.sides.paths import in_tree
from truecycles.results.findings import Finding
from truecycles.results.profiles import OwnTimes, Profile
from truecycles.stats.attribution import attribute
from truecycles.trials.profiling import profile_workers
from truecycles.trials.remote import RemoteSides, conduct

MOST_EXPLAINED = 3
SECONDS = 2.5
"""For each, at most."""


def explain_regressions(manager: Manager, roots: tuple[Path, Path]) -> list[str]:
    """Gives the manager's findings their profiles, and changes no verdict. Returns notes for the report."""
    findings = manager.findings
    slower = [f for f in findings.values() if f.verdict == "regression" and f.pairs and (f.low or 0) > 1]
    names = [f.name for f in sorted(slower, key=lambda f: -(f.ratio or 0))[:MOST_EXPLAINED]]
    problems = {}

    def visit(pair: Pair, name: str, following: str | None) -> None:
        finding, seconds = findings[name], SECONDS
        if manager.budget.is_cap:
            seconds = min(seconds, max(manager.budget.left(), manager.budget.seconds / 10) / len(names))

        def is_clear(sides: list[OwnTimes]) -> bool:
            return any(row.cause and row.low > 0 for row in _profile(finding, sides, roots).functions)

        workers = RemoteSides(pair.workers, pair.tell(RunTest(name, following)))
        if sides := conduct(workers, lambda: profile_workers(workers, seconds, is_clear)):
            manager.profiles[name] = profile = _profile(finding, sides, roots)
            findings[name] = replace(finding, profile=replace(profile, stacks=[]))
        else:
            problems[name] = "It asks for an exact count of calls, or fails when it is sampled."

    problems |= manager.revisit(names, visit, "explaining")
    notes = [f"{name} has no profile. {problem.partition(chr(10))[0]}" for name, problem in problems.items()]
    if len(slower) > len(names):
        notes.append(f"Only the {len(names)} worst regressions were profiled.")
    return notes


def _profile(finding: Finding, sides: list[OwnTimes], roots: tuple[Path, Path]) -> Profile:
    (before, after), cost = map(_from_root, sides, roots), finding.before
    assert cost
    return attribute(
        before, after, baseline="baseline", seconds=cost.seconds, cycles=cost.cycles, ratio=finding.ratio
    )


def _from_root(times: OwnTimes, root: Path) -> OwnTimes:
    """Each side's files lie in a copy that is about to go."""
    return replace(
        times, places=[replace(p, file=p.file and _shown(Path(p.file), root)) for p in times.places]
    )


def _shown(path: Path, root: Path) -> str:
    installed = path.parts[path.parts.index("site-packages") + 1 :] if "site-packages" in path.parts else ()
    return in_tree(path, root) or "/".join(installed) or str(path)
