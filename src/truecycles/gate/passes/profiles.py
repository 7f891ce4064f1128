"""After the timing, one more pair of workers samples the stacks of the worst regressions."""

from pathlib import Path

from msgspec.structs import replace

from truecycles.gate.manager import Manager
from truecycles.gate.messages import RunTest
from truecycles.gate.pairs import Pair
from truecycles.gate.sides.paths import in_tree
from truecycles.results.profiles import OwnTimes
from truecycles.stats.attribution import attribute
from truecycles.trials.pacing import profile_turns

MOST_EXPLAINED = 3
SECONDS = 2.5
"""For each."""


def explain_regressions(manager: Manager, roots: tuple[Path, Path]) -> list[str]:
    """Gives the manager's findings their profiles, and changes no verdict. Returns notes for the report."""
    findings = manager.findings
    slower = [f for f in findings.values() if f.verdict == "regression" and f.pairs and (f.low or 0) > 1]
    names = [f.name for f in sorted(slower, key=lambda f: -(f.ratio or 0))[:MOST_EXPLAINED]]
    problems = {}

    def visit(pair: Pair, name: str, following: str | None) -> None:
        sides = profile_turns(pair.workers, pair.tell(RunTest(name, following)), SECONDS)
        if not (sides and (cost := findings[name].before)):
            problems[name] = "It asks for an exact count of calls, or fails when it is sampled."
            return
        before, after = map(_from_root, sides, roots)
        profile = attribute(
            before,
            after,
            baseline="baseline",
            seconds=cost.seconds,
            cycles=cost.cycles,
            ratio=findings[name].ratio,
        )
        manager.profiles[name] = profile
        findings[name] = replace(findings[name], profile=replace(profile, stacks=[]))

    problems |= manager.revisit(names, visit, "explaining")
    notes = [f"{name} has no profile. {problem.partition(chr(10))[0]}" for name, problem in problems.items()]
    if len(slower) > len(names):
        notes.append(f"Only the {len(names)} worst regressions were profiled, for {SECONDS:g} s each.")
    return notes


def _from_root(times: OwnTimes, root: Path) -> OwnTimes:
    """Each side's files lie in a copy that is about to go."""
    return replace(
        times, places=[replace(p, file=p.file and _shown(Path(p.file), root)) for p in times.places]
    )


def _shown(path: Path, root: Path) -> str:
    installed = path.parts[path.parts.index("site-packages") + 1 :] if "site-packages" in path.parts else ()
    return in_tree(path, root) or "/".join(installed) or str(path)
