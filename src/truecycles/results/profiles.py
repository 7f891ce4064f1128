"""Where a target's time goes, and where it changed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from truecycles.results.bounds import Amount, Count, Signed

FunctionKind = Literal["python", "c", "native", "collector", "waiting"]

MAX_FRAMES = 200


class FunctionChange(Struct, frozen=True, kw_only=True):
    """One function's own time, without that of the functions it calls. Shares are of the baseline's time."""

    name: str
    kind: FunctionKind = "python"
    """A "c" function is one that Python called, and a "native" one is a symbol in a library."""
    file: str | None = None
    """For a "c" function, the file and line are its `caller`'s."""
    line: Count | None = None
    caller: str | None = None
    """For C, the Python function under which it changed most."""
    change: Signed
    """`after` less `before`. With one target it is the share, as both of those are."""
    low: Signed
    """With `high`, an interval. All the functions' intervals hold together with 95% confidence."""
    high: Signed
    before: Amount = 0
    after: Amount = 0
    seconds: Signed | None = None
    """The change for one call; likewise `cycles`."""
    cycles: Signed | None = None
    calls_before: Count | None = None
    """In one call of the target. None where calls can't be counted."""
    calls_after: Count | None = None
    only: Literal["new", "removed"] | None = None
    """If it ran on one side only."""
    verdict: Literal["slower", "faster"] | None = None
    """If the interval leaves out 0, and the change is past the margin."""
    total_change: Signed | None = None
    """Like `change`, with the functions that it calls."""
    cause: bool = False
    """Whether it is the function that best explains the whole change. Its verdict may be its total's."""


class CallStack(Struct, frozen=True):
    """The shares of the baseline's time in which exactly this was the stack."""

    frames: Annotated[list[Count], Meta(min_length=1, max_length=MAX_FRAMES)]
    """Indexes into the profile's functions, outermost first."""
    before: Amount
    after: Amount


class Profile(Struct, frozen=True, kw_only=True):
    baseline: str | None
    """None in the profile of one target."""
    functions: list[FunctionChange]
    """The cause first, if there is one, and then by the size of their own change, up or down."""
    stacks: list[CallStack] = []
    seconds: Amount
    """The baseline's time for one call, which the shares are of."""
    samples: Count
    notes: list[str] = []
    """What this profile can't show, and why."""
    slower: bool | None = None
    """Which way the whole went, for a pair."""

    def __post_init__(self) -> None:
        if any(max(stack.frames, default=0) >= len(self.functions) for stack in self.stacks):
            raise ValueError("a stack has a frame that is not among the functions")

    def __repr__(self) -> str:
        return f"<Profile of {len(self.functions)} functions, from {self.samples:,} samples>"


class Place(Struct, frozen=True):
    """A function as one side knows it."""

    name: str
    kind: FunctionKind = "python"
    file: str | None = None
    line: int | None = None
    digest: int = 0
    """Of its code, to tell apart functions of one name."""


class TurnTimes(Struct):
    calls: int
    busy: float
    """Seconds on the CPU."""
    waiting: float
    weights: dict[int, float]
    """Of the samples, by the index of the innermost place."""

    def absorb(self, later: "TurnTimes") -> None:
        self.calls += later.calls
        self.busy += later.busy
        self.waiting += later.waiting
        for place, weight in later.weights.items():
            self.weights[place] = self.weights.get(place, 0) + weight


class OwnTimes(Struct, tag=True, kw_only=True):
    """All that was sampled of one side. Turn i of both sides is a pair."""

    places: list[Place]
    turns: list[TurnTimes]
    stacks: list[tuple[tuple[int, ...], float]]
    calls: dict[int, int] | None
    """By place, in one traced call."""
    samples: int
    disturbance: float = 0
    """The share by which sampling slowed the calls."""
    notes: list[str]


TARGET = Place("(target)")
"""The statement's own lines, and the loop around it. It is the root of every stack."""
COLLECTOR = Place("(garbage collector)", "collector")
WAITING = Place("(waiting)", "waiting")
SKIPPED = Place("(more frames)")
FIXED_PLACES = [TARGET, COLLECTOR, WAITING, SKIPPED]
"""Every side's places begin with these."""
