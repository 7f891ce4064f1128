"""What the gate found."""

from typing import Literal

from msgspec import Struct

from truecycles.results.records import Caveat, Machine

GateVerdict = Literal["regression", "pass", "inconclusive", "missing", "failed"]


class Cost(Struct, frozen=True):
    """The mean call, over one side's processes."""

    cycles: float | None
    seconds: float
    all_cycles: float | None = None
    per: float = 1
    """What the figures are divided by."""
    gc: bool | None = None
    shared_core: bool | None = None


class Finding(Struct, frozen=True, kw_only=True):
    """One benchmark. The ratio is of the whole cost in time, working tree over baseline."""

    name: str
    verdict: GateVerdict
    problem: str | None = None
    threshold: float | None = None
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    typical_ratio: float | None = None
    resolution: float | None = None
    """The smallest change whose interval would have excluded zero."""
    pairs: int = 0
    before: Cost | None = None
    after: Cost | None = None
    warnings: list[Caveat] = []


class GateReport(Struct, frozen=True, kw_only=True):
    revision: str
    commit: str
    threshold: float
    findings: list[Finding]
    notes: list[str]
    seconds: float
    cycles: str | None
    """How they were had, such as "estimated at 2.40 GHz"."""
    machine: Machine | None

    @property
    def verdict(self) -> Literal["regression", "pass", "inconclusive"]:
        verdicts = {finding.verdict for finding in self.findings}
        return (
            "regression" if "regression" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive"
        )
