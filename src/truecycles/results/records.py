"""What a measurement returns, and what a saved file holds. Every table and plot derives from these."""

import os
from collections.abc import Sized
from itertools import combinations
from typing import Annotated, Any, Literal, cast

from msgspec import Meta, Struct
from msgspec.structs import asdict, force_setattr, replace

from truecycles.results.bounds import Amount, Count, Positive, Signed
from truecycles.results.labels import plain, typed
from truecycles.results.profiles import FunctionChange, Profile
from truecycles.results.simulation import SimulatedChange, Simulation

CycleSource = Literal["counted", "estimated"]
Verdict = Literal["slower", "faster", "same", "inconclusive"]
PairingMethod = Literal["turns", "together", "long turns"]
MemoryVerdict = Literal["more", "less", "same", "inconclusive"]


class Stat(Struct, frozen=True):
    """One quantity per call. `low` and `high` bound the median with 95% confidence."""

    median: Amount
    low: Amount
    high: Amount
    min: Amount
    max: Amount
    mean: Amount
    """Over every call, rare costs included. Verdicts are about this."""
    mean_low: Amount | None = None
    """With `mean_high`, the mean's 95% interval. None in a file saved without one."""
    mean_high: Amount | None = None
    mean_error: Amount | None = None
    """Where that interval also allows for other runs, the half width that this run alone showed."""


class Caveat(Struct, frozen=True):
    """A warning: why a number may not mean what it seems to, and what to do about it."""

    code: str
    message: str
    remedy: str


class Machine(Struct, frozen=True, kw_only=True):
    """Where and when a measurement ran. `processor` is `identify().to_dict()`."""

    processor: dict[str, Any]
    tick_hz: Positive
    tick_source: str
    python: str
    system: str
    truecycles: str
    date: str
    commit: str | None = None
    """What the current folder's git repository had checked out."""
    dirty: bool | None = None
    """Whether its tracked files differed from that."""

    @property
    def processor_name(self) -> str:
        brand, design = self.processor.get("brand"), self.processor.get("microarchitecture")
        if brand and design and brand != design:
            return f"{brand} ({design})"
        return str(brand or design or self.processor.get("architecture") or "unknown processor")


class Settings(Struct, frozen=True, kw_only=True):
    """The options that shape a result. `rounds` is set only in exact-count mode."""

    budget: Amount | None = None
    rounds: Count | None = None
    per: Positive = 1
    gc: bool = False
    fresh: bool = False
    processes: Count = 1
    setup: str | None = None


class Samples(Struct, frozen=True, kw_only=True):
    """Raw samples in time order, one list entry each. A sample is one timed batch of calls."""

    batch: Annotated[int, Meta(ge=1, le=2**62)]
    """Calls in each batch."""
    start: list[Signed]
    """Seconds from the run's first sample."""
    ticks: list[Count]
    """The whole batch, as read."""
    seconds: list[Amount]
    """Per call and per `per`, less the harness's own loop; likewise `cycles` and `events`."""
    cycles: list[Amount | None]
    hz: list[Amount | None]
    """The core clock beside each sample."""
    kept: list[bool]
    """Whether the sample counts towards the statistics. The others were disturbed, or had no probe."""
    events: dict[str, list[Amount | None]] = {}
    calls: list[Count] = []
    """Calls in each sample, where they differ from `batch`."""

    def __post_init__(self) -> None:
        columns: list[Sized] = [
            self.start,
            self.ticks,
            self.cycles,
            self.hz,
            self.kept,
            *self.events.values(),
            *([self.calls] if self.calls else []),
        ]
        if any(len(column) != len(self.seconds) for column in columns):
            raise ValueError("the lists of samples differ in length")
        if not any(self.kept):
            raise ValueError("no sample is kept")

    def __len__(self) -> int:
        return len(self.seconds)

    def __repr__(self) -> str:
        return f"<{len(self)} samples of {self.batch} calls>"

    @property
    def kept_seconds(self) -> list[float]:
        return [value for value, kept in zip(self.seconds, self.kept, strict=True) if kept]

    @property
    def kept_cycles(self) -> list[float]:
        return [v for v, kept in zip(self.cycles, self.kept, strict=True) if kept and v is not None]


class MemoryUse(Struct, frozen=True, kw_only=True):
    """What one call allocates, in any thread and in C too. It is not divided by `per`."""

    peak: Count
    """The most bytes that the call's own allocations held at once: the median of `peaks`."""
    retained: Count | None
    """Bytes by which the heap grows with every call. It is 0 unless the growth is steady."""
    allocations: Count | None
    """None, as `retained` is, for a whole program in the gate, whose `peak` is its resident set."""
    peaks: list[Count] = []
    """Of each call that was looked at, or with `processes` of each process."""
    unseen: list[str] = []
    """Loaded libraries that are known to allocate from pools of their own, where no trace reaches."""


class BenchmarkTest(Struct, frozen=True, kw_only=True):
    """The pytest test that made a result."""

    fullname: str = ""
    group: Any = None
    param: str | None = None
    params: dict[str, Any] | None = None
    extra_info: dict[str, Any] = {}
    threshold: Amount | None = None
    """The test's own limit for a slowdown, as a fraction."""


class WholeProgram(Struct, frozen=True, kw_only=True):
    """The whole program that a result is of. Its CPU times are means over the runs."""

    command: str = ""
    argv: list[str] = []
    user_seconds: Amount | None = None
    system_seconds: Amount | None = None
    exit_codes: list[int] = []


class _Record(Struct, frozen=True, kw_only=True, tag_field="kind"):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write this record as JSON. The file is replaced whole or not at all."""
        from truecycles.results.storage import save  # seam

        save(self, path)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        from truecycles.report.content.records import describe  # seam

        return describe(self)  # type: ignore[arg-type]

    def _repr_html_(self) -> str:
        from truecycles.report import html  # seam
        from truecycles.report.content.records import record_document  # seam

        return html.write(record_document(self))  # type: ignore[arg-type]


class Result(_Record, frozen=True, kw_only=True, tag="result"):
    """One target's cost per call, divided by `settings.per`."""

    name: str
    cycles: Stat | None
    """None only if no route gave cycles; `reasons["cycles"]` then says why."""
    all_cycles: Stat | None = None
    """Of every thread and child process, where `cycles` are the calling thread's."""
    seconds: Stat
    ticks: Stat
    first_call: Amount | None = None
    """Seconds that the first call took, not divided by `per`."""
    cycle_source: CycleSource
    includes_kernel: bool = True
    """Whether cycles and events include time in the kernel."""
    hz: Amount | None
    """The core clock during the run."""
    shared_core: bool | None = None
    """Whether the figures are from a core that another hardware thread shared, where that can be told."""
    on_cpu: Amount | None = None
    """The CPU time behind `cycles`, over `seconds`. It is less than 1 for code that waits."""
    calls: Count
    """Every call made, warm-up and checks included."""
    events: dict[str, Stat | None] = {}
    reasons: dict[str, str] = {}
    """Why an event, or counted cycles, could not be had."""
    peak_memory: Stat | None = None
    """Bytes, for whole programs."""
    memory: MemoryUse | None = None
    simulated: dict[str, Amount] | None = None
    """Valgrind's counts for a call, such as "instructions", divided by `per`. They are never cycles."""
    simulation: Simulation | None = None
    profile: Profile | None = None
    """Of this target alone, or for a candidate, against the baseline."""
    warnings: list[Caveat] = []
    samples: Samples
    settings: Settings
    machine: Machine
    parts: list["Result"] = []
    """With `processes`, each process's own result. `samples` then holds one entry for each."""
    test: BenchmarkTest | None = None
    program: WholeProgram | None = None
    extra: dict[str, Any] = {}
    """Labels from the caller, and a copy of the fields of `test` or `program`."""

    def __post_init__(self) -> None:
        if self.extra and not (self.test or self.program):  # a file may have only the copy
            force_setattr(self, "test", typed(BenchmarkTest, self.extra))
            force_setattr(self, "program", typed(WholeProgram, self.extra))

    @property
    def ipc(self) -> float | None:
        """Instructions per cycle, where instructions were counted."""
        instructions = self.events.get("instructions")
        if instructions and self.cycles and self.cycles.median:
            return instructions.median / self.cycles.median
        return None


def attach(result: Result, origin: BenchmarkTest | WholeProgram) -> Result:
    """The result with its `test` or `program`, and their copy in `extra`. Labels may be any objects."""
    labels = cast("dict[str, Any]", plain(asdict(origin)))
    field = "test" if isinstance(origin, BenchmarkTest) else "program"
    return replace(result, extra=result.extra | labels, **{field: typed(type(origin), labels)})


class MemoryChange(Struct, frozen=True, kw_only=True):
    """A candidate's peak memory over the baseline's. There is no ratio if either is 0."""

    ratio: Positive | None
    low: Positive | None
    high: Positive | None
    difference: Signed
    """Bytes."""
    verdict: MemoryVerdict


class Change(Struct, frozen=True, kw_only=True):
    """The whole cost in time of a candidate over the baseline's, with its 95% interval.

    The numbers are None when either side is too small to measure, so that a ratio would mean nothing.
    """

    baseline: str
    candidate: str
    ratio: Positive | None
    low: Positive | None
    high: Positive | None
    typical_ratio: Positive | None = None
    """The median call's ratio, which leaves rare costs out."""
    verdict: Verdict
    pairs: Count
    pairing: PairingMethod | None = None
    """How the sides shared the machine, where each had processes of its own."""
    memory: MemoryChange | None = None
    simulated: SimulatedChange | None = None


class Comparison(_Record, frozen=True, kw_only=True, tag="comparison"):
    """Targets measured in turns. `changes[i]` sets `results[i + 1]` against `results[0]`."""

    results: Annotated[list[Result], Meta(min_length=2)]
    changes: list[Change]
    margin: Amount

    def __post_init__(self) -> None:
        if len(self.changes) != len(self.results) - 1:
            raise ValueError("each result after the first needs one change")

    @property
    def warnings(self) -> list[Caveat]:
        """The warnings of every result."""
        return [warning for result in self.results for warning in result.warnings]


class CacheStep(Struct, frozen=True, kw_only=True):
    """`size` is the first size whose input no longer fits this cache level."""

    level: Count
    cache_bytes: Count
    size: Positive
    before: Signed
    """Cycles per element at the size before; `after` is at `size`."""
    after: Signed


class Sweep(_Record, frozen=True, kw_only=True, tag="sweep"):
    """One target at several sizes, and the line cycles = fixed + per_element × size through them."""

    name: str
    sizes: Annotated[list[Positive], Meta(min_length=2)]
    results: list[Result]
    per_element: Signed
    per_element_low: Signed
    per_element_high: Signed
    fixed: Signed
    fixed_low: Signed
    fixed_high: Signed
    linear: bool
    exponent: Signed
    """How cost grows between the larger sizes: 1 is linear, 2 quadratic."""
    steps: list[CacheStep] = []
    warnings: list[Caveat] = []
    """About the fit, and one of each kind that the results have."""

    def __post_init__(self) -> None:
        if len(self.sizes) != len(self.results):
            raise ValueError("each size needs one result")


class Suite(_Record, frozen=True, kw_only=True, tag="suite"):
    """Records made in one run, such as a pytest session's."""

    records: Annotated[list[Result | Comparison | Sweep], Meta(min_length=1)]


class Standing(Struct, frozen=True, kw_only=True):
    """A race at one size. With no winner and no tie, it is undecided."""

    size: Positive
    winner: str | None
    """The target that was shown to be faster than every other."""
    tied: list[str]
    """With no winner, the fastest and those that are close to it."""
    order: list[str]
    """Every target, the fastest first."""
    ratio: Positive | None
    """The second's time over the first's, with its interval in `low` and `high`."""
    low: Positive | None
    high: Positive | None
    changes: list[Change]
    """Every pair, with the earlier target as the baseline."""


class Crossover(Struct, frozen=True, kw_only=True):
    """`before` was shown to be the faster at the size `low`, and `after` at `high`."""

    size: Positive
    low: Positive
    high: Positive
    before: str
    after: str


class Race(Suite, frozen=True, kw_only=True, tag="suite"):
    """Sweeps of rivals. It is saved as a suite of them, with more fields."""

    standings: list[Standing]
    """One for each size, or none if there is one target."""
    crossovers: list[Crossover]
    margin: Amount

    def __post_init__(self) -> None:
        sizes = [each.size for each in self.standings]
        if not all(isinstance(s, Sweep) and s.sizes == (sizes or s.sizes) for s in self.records):
            raise ValueError("a race needs a sweep of each target, over the sizes of its standings")
        names = [sweep.name for sweep in self.sweeps]
        used = {name for each in self.crossovers for name in (each.before, each.after)}
        for each in self.standings:
            used |= {*each.tied, each.winner or names[0]}
            pairs = [(change.baseline, change.candidate) for change in each.changes]
            if sorted(each.order) != sorted(set(names)) or pairs != list(combinations(names, 2)):
                raise ValueError("a standing needs each target once, and each pair")
        if not used <= set(names) or len(set(names)) < len(names):
            raise ValueError("a race's names must be those of its sweeps, and distinct")

    @property
    def sweeps(self) -> list[Sweep]:
        return cast("list[Sweep]", self.records)


class Explanation(Suite, frozen=True, kw_only=True, tag="explanation"):
    """What `explain` returns. Its one record is the timing, whose last result has the profile."""

    def __post_init__(self) -> None:
        if len(self.records) != 1 or not results_of(self)[-1].profile:
            raise ValueError("an explanation needs one record, with a profile")

    @property
    def timing(self) -> Result | Comparison:
        return cast("Result | Comparison", self.records[0])

    @property
    def profile(self) -> Profile:
        return cast(Profile, results_of(self)[-1].profile)

    @property
    def functions(self) -> list[FunctionChange]:
        """The largest change in own time first."""
        return self.profile.functions


Record = Result | Comparison | Sweep | Suite | Explanation


def results_of(record: Record) -> list[Result]:
    """Every result in a record, in order."""
    if isinstance(record, Suite):
        return [result for part in record.records for result in results_of(part)]
    return [record] if isinstance(record, Result) else record.results
