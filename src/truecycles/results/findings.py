"""What the gate found."""

from statistics import geometric_mean
from typing import Annotated, Literal

from msgspec import Meta, Struct

from truecycles.results.bounds import Amount, Count, Positive, Signed
from truecycles.results.profiles import Profile
from truecycles.results.records import (
    Caveat,
    Comparison,
    Machine,
    MemoryChange,
    MemoryUse,
    PairingMethod,
    Result,
    Suite,
    Sweep,
)
from truecycles.results.simulation import SimulatedChange

GateVerdict = Literal["regression", "pass", "inconclusive", "missing", "failed", "new"]
Metric = Literal["time", "cycles", "instructions"]
MemoryFigure = Literal["peak", "retained"]

MOST_NAMED = 5
"""A finding names this many of the lines, modules or functions that changed."""
SMALLEST_NAMED = 0.05
"""It leaves out those with less than this share of the change."""
_WORST_FIRST = ("failed", "regression", "missing", "inconclusive", "pass")
_ORDER = ("regression", "improved", "failed", "missing", "inconclusive", "new", "pass")


class Cost(Struct, frozen=True):
    """The mean call, over one side's processes."""

    cycles: Amount | None
    seconds: Amount
    all_cycles: Amount | None = None
    per: Positive = 1
    """What the figures are divided by."""
    gc: bool | None = None
    shared_core: bool | None = None
    unit: str = "call"


class FirstCalls(Struct, frozen=True, kw_only=True):
    """The first call in each process, for a benchmark that does work there which later calls skip."""

    verdict: GateVerdict
    ratio: Positive
    low: Positive
    high: Positive
    before: Amount
    """Seconds; likewise `after`."""
    after: Amount


class Allocator(Struct, frozen=True, kw_only=True):
    """A line of the project, with the bytes that it held at a call's peak and after the call."""

    file: str
    line: Count
    function: str
    text: str
    peak: Count
    retained: Count


class GrownLine(Struct, frozen=True):
    """A line of the candidate's that allocated more bytes than on the baseline."""

    figure: MemoryFigure
    file: str
    line: Count
    function: str
    text: str
    before: Count
    after: Count


class MemoryFinding(Struct, frozen=True, kw_only=True):
    verdict: GateVerdict
    threshold: Amount
    before: MemoryUse
    after: MemoryUse
    peak: MemoryChange
    pairs: Count
    grew: list[MemoryFigure] = []
    """Those past the threshold."""
    lines: list[GrownLine] = []


class ImportChange(Struct, frozen=True):
    """A module that made an import slower. A new one's seconds include the new modules that it brings in."""

    module: str
    importer: str | None
    """None for the module that was asked for."""
    new: bool
    before: Amount
    after: Amount


class Finding(Struct, frozen=True, kw_only=True):
    """One benchmark. The ratio is of the whole cost in the report's metric, candidate over baseline."""

    name: str
    verdict: GateVerdict
    improved: bool = False
    """Whether it passes, and is clearly faster by more than the threshold."""
    problem: str | None = None
    threshold: Amount | None = None
    ratio: Positive | None = None
    low: Positive | None = None
    high: Positive | None = None
    typical_ratio: Positive | None = None
    resolution: Signed | None = None
    """The smallest change whose interval would have excluded zero."""
    passes_at: Signed | None = None
    """If it is inconclusive: the threshold from which these pairs would pass."""
    seconds_to_decide: Amount | None = None
    """Likewise: about how much longer it would have to be measured."""
    pairs: Count = 0
    pairing: PairingMethod | None = None
    before: Cost | None = None
    after: Cost | None = None
    first_call: FirstCalls | None = None
    profile: Profile | None = None
    """For the worst regressions. Its stacks are kept only with the benchmark's saved comparison."""
    modules: list[ImportChange] = []
    """For an import that has regressed, the largest change first."""
    memory: MemoryFinding | None = None
    simulated: SimulatedChange | None = None
    """It has no part in the verdict, unless the metric is instructions."""
    warnings: list[Caveat] = []

    @property
    def decisive(self) -> "Finding | FirstCalls":
        """The first calls if they have regressed by more than the later ones, or else the finding itself."""
        first = self.first_call
        return first if first and first.verdict == "regression" and first.ratio > (self.ratio or 0) else self


def worse(one: GateVerdict, other: GateVerdict) -> GateVerdict:
    """Return the verdict of a benchmark that has both of these."""
    return min(one, other, key=_WORST_FIRST.index)


def importance(finding: Finding) -> tuple[int, float]:
    """Regressions, then improvements, each with the largest first. The rest keep their order."""
    kind, ratio = "improved" if finding.improved else finding.verdict, finding.decisive.ratio or 0
    return _ORDER.index(kind), {"regression": 1 / ratio if ratio else 0, "improved": ratio}.get(kind, 0)


class Shard(Struct, frozen=True):
    """One job's share of a suite."""

    number: Count
    count: Annotated[int, Meta(ge=1, le=9999)]
    suite: str
    """A digest of all the suite's names, which is the same in every job that split it alike."""


class PackageChange(Struct, frozen=True):
    """Its version on each side, or None where it is not installed."""

    name: str
    before: str | None
    after: str | None


class GateReport(Struct, frozen=True, kw_only=True):
    revision: str
    commit: str
    candidate: str | None = None
    """None is the working tree."""
    candidate_commit: str | None = None
    threshold: Amount
    metric: Metric = "time"
    findings: list[Finding]
    allowed: list[GateVerdict] = []
    """The verdicts that were not to fail the job."""
    notes: list[str]
    seconds: Amount
    cycles: str | None
    """How they were had, such as "estimated at 2.40 GHz"."""
    machine: Machine | None
    base_python: str | None = None
    """The baseline's interpreter. The candidate's is in `machine`."""
    shard: Shard | None = None
    environments: tuple[str, str] | None = None
    """What to call the baseline's and the candidate's, if the user gave two."""
    packages: list[PackageChange] = []
    """Those whose versions differ between the sides."""
    interrupted: bool = False
    """Whether a signal ended the gate before it had finished."""

    @property
    def verdict(self) -> Literal["regression", "pass", "inconclusive"]:
        verdicts = {finding.verdict for finding in self.findings}
        if "regression" in verdicts:
            return "regression"
        return "pass" if verdicts <= {"pass", "new"} else "inconclusive"

    @property
    def accepted(self) -> bool:
        return {finding.verdict for finding in self.findings} <= {"pass", "new", *self.allowed}

    @property
    def geometric_mean(self) -> float | None:
        ratios = [finding.ratio for finding in self.findings if finding.ratio]
        return geometric_mean(ratios) if ratios else None


class GateRecord(Suite, frozen=True, kw_only=True, tag="gate"):
    """What `gate --save` writes: a comparison for each benchmark, or a result if it is new."""

    records: list[Result | Comparison | Sweep]
    """A shard may have none."""
    gate: GateReport


class BisectStep(Struct, frozen=True, kw_only=True):
    """One commit against an earlier one, with a 95% interval. It has a problem if it was skipped."""

    commit: str
    against: str
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    pairs: int = 0
    problem: str | None = None
    hung: bool = False
    """Whether it gave no answer in time. It then counts as slow, and is not skipped."""
    direction: Literal["slower", "no slower"] | None = None
    """In place of the ratio, if a side costs too little to have one."""


class Bisection(Struct, frozen=True, kw_only=True):
    good: str
    bad: str
    outcome: Literal["found", "spread", "skipped", "no-slowdown", "inconclusive"]
    benchmark: str | None = None
    culprit: str | None = None
    candidates: list[str] = []
    """Oldest first. With no culprit, the commits among which the slowdown lies."""
    whole: BisectStep | None = None
    """Bad against good."""
    own: BisectStep | None = None
    """The culprit against the commit before it."""
    steps: list[BisectStep] = []
    subjects: dict[str, str] = {}
    """The first line of each commit's message."""
    gate: GateReport
    """All the benchmarks, bad against good."""
    seconds: float = 0
