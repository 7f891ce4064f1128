"""Which benchmarks two revisions have, and the versions of their files that can be put on both sides."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from truecycles.errors import InputError
from truecycles.gate.messages import Collected
from truecycles.gate.pairs import Pair, told
from truecycles.gate.pool import WorkerPool
from truecycles.gate.renames import defines, find_renames
from truecycles.gate.sides.building import SideBuilder
from truecycles.gate.sides.inputs import mentioned_inputs
from truecycles.gate.sides.side import GateSide
from truecycles.gate.sides.trees import Tree
from truecycles.results.findings import Finding
from truecycles.workers.worker import Lost


class Edition(NamedTuple):
    """Whose benchmark files each side runs."""

    baseline: Tree
    candidate: Tree


@dataclass
class Catalogue:
    tests: dict[str, str]
    """The file of each of the candidate's benchmarks."""
    old: set[str]
    """Those that the baseline has too, under any name."""
    renames: dict[str, str]
    resized: dict[str, str]
    """For each that has kept its name but not its parameters, what has changed."""
    files: list[str]
    """The modules that hold them, in either revision."""
    shared: set[str]
    inputs: set[str]
    """Those of the shared files that the benchmarks are taken to read."""
    unshared: list[str]
    """The benchmarks' sources of which each side was built with its own version."""
    newest: Tree
    editions: list[Edition]
    """To be tried in this order, until both sides can run a benchmark."""
    plugins: list[list[str] | None]
    libraries: list[str]
    """The compiled files that the candidate loaded to collect them."""
    findings: list[Finding]
    """Of what cannot be run at all."""

    def put(self, edition: Edition, sides: tuple[GateSide, GateSide]) -> None:
        for side, source in zip(sides, edition, strict=True):
            _lend(side.tree, source, self.newest, self.shared, set(self.tests.values()))


def discover(builder: SideBuilder, pool: WorkerPool) -> Catalogue:
    builder.progress("collecting the benchmarks")
    old, new = (side.tree for side in pool.sides)
    suite = pool.suite
    with pool.started(pool.sides) as pair:
        try:
            today = pair.collected(1)
        except Lost as lost:
            raise InputError(
                f"{suite.collector} could not collect the benchmarks {new.label}: {told(lost)}"
            ) from None
        former = _collected(pair)
    modules = set(today.tests.values()) - {""}
    shared = suite.shared_files(old, new, modules, today)
    if refusal := suite.refusal(today, new):
        pool.proof(shared).take(pool.sides[1], today.loaded)  # which may know the deeper cause
        raise InputError(refusal)
    if not former and modules - old.files.keys():  # pytest may have been given a path that it lacks
        _lend(old, old, new, shared, modules)
        with pool.started(pool.sides[:1]) as pair:
            former = _collected(pair)
    had = (
        {name: file for name, file in former.tests.items() if file in old.files or not file} if former else {}
    )
    gone = {
        name: file for name, file in had.items() if name not in today.tests and not error_for(name, today)
    }
    added = {name: file for name, file in today.tests.items() if name not in had}
    values = (former or today).parameters | today.parameters
    renames = find_renames(suite, old, gone, new, added, values) if modules else {}
    modules |= {had[name] for name in renames}
    shared = suite.shared_files(old, new, modules, today)
    built = suite.sources(new, new)
    sources = [new.original(path) for path in modules | built]
    inputs = mentioned_inputs(sources, old) | mentioned_inputs(sources, new) | (shared if built else set())
    shared |= inputs
    unknown = [name for name in today.tests if not former or error_for(name, former)]
    differ = any(old.files.get(path) != new.files.get(path) for path in shared)
    failed = [(name, f"It cannot be collected {new.label}:\n{error}") for name, error in today.errors.items()]
    missing = f"It exists {old.label}, but not {new.label}."
    return Catalogue(
        tests=today.tests,
        old={*had, *renames.values(), *(name for name in unknown if defines(old, name, today.tests[name]))},
        renames=renames,
        resized=dict(_changed_parameters(former, today, renames)) if former and differ else {},
        files=sorted(modules),
        shared=shared,
        inputs=inputs,
        unshared=sorted(path for path in built if old.files.get(path, new.files[path]) != new.files[path]),
        newest=new,
        editions=[Edition(new, new), *([Edition(old, old), Edition(old, new)] if differ else [])],
        plugins=[(former or today).plugins, today.plugins],
        libraries=today.loaded.libraries,
        findings=[
            *(Finding(name=name, verdict="failed", problem=problem) for name, problem in failed),
            *(Finding(name=name, verdict="missing", problem=missing) for name in gone if name not in renames),
        ],
    )


def error_for(test: str, collected: Collected) -> str | None:
    """The error of the file, folder or class that holds the test."""
    return next((text for node, text in collected.errors.items() if test.startswith(node.rstrip("."))), None)


def _changed_parameters(
    former: Collected, today: Collected, renames: dict[str, str]
) -> Iterator[tuple[str, str]]:
    for test, before in former.parameters.items():
        name = renames.get(test, test)
        now = today.parameters.get(name, {})
        if changes := [
            f"{key} from {was} to {now[key]}" for key, was in before.items() if now.get(key, was) != was
        ]:
            yield name, ", ".join(changes)


def _lend(tree: Tree, source: Tree, newest: Tree, shared: set[str], modules: set[str]) -> None:
    """Modules that the source lacks come from the newest, since pytest's arguments may name them."""
    tree.borrow({path: newest if path in modules and path not in source.files else source for path in shared})


def _collected(pair: Pair) -> Collected | None:
    try:
        return pair.collected(0)
    except Lost:
        return None
