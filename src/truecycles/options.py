"""The options that every measurement shares, checked once and refused by name."""

import math
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from truecycles.errors import InputError

Code = str | Callable[..., object]
CycleChoice = Literal["auto", "counted", "estimated"]

MAX_ROUNDS = 1_000_000
MAX_PROCESSES = 200


@dataclass(frozen=True, kw_only=True)
class Options:
    """See `bench` for what each means."""

    setup: Code | None = None
    fresh: Code | None = None
    per: float = 1
    budget: float | None = None
    events: Sequence[str] = ()
    cycles: CycleChoice = "auto"
    gc: bool = True
    wait: Code | None = None
    ignore: Sequence[str] = ()
    memory: bool = False
    simulate: bool = False
    rounds: int | None = None
    batch: int | None = None
    warmup: int = 0
    fresh_memory: int = 128 * 2**20
    processes: int = 1
    together: bool = True
    globals: dict[str, Any] | None = None

    @property
    def seconds(self) -> float:
        """The budget of a lone target. A comparison with none has a schedule of its own."""
        return 0.25 if self.budget is None else self.budget

    def __post_init__(self) -> None:
        check_number("per", self.per, 1e-12, 1e18)
        check_number("budget", self.seconds, 1e-6, 1e7)
        check_count("warmup", self.warmup, 0, MAX_ROUNDS)
        check_count("fresh_memory", self.fresh_memory, 1, 2**62)
        check_count("processes", self.processes, 1, MAX_PROCESSES)
        if self.rounds is not None:
            check_count("rounds", self.rounds, 1, MAX_ROUNDS)
            if self.memory:
                raise InputError("memory takes calls of its own, which rounds forbids: leave one of them out")
        elif self.warmup:
            raise InputError("warmup counts rounds in exact-count mode: give rounds too")
        if self.batch is not None:
            check_count("batch", self.batch, 1, 2**60)
        if self.cycles not in ("auto", "counted", "estimated"):
            raise InputError(f"cycles must be 'auto', 'counted' or 'estimated', not {self.cycles!r}")
        for name, code in ("setup", self.setup), ("fresh", self.fresh), ("wait", self.wait):
            if not (code is None or isinstance(code, str) or callable(code)):
                raise TypeError(f"{name} must be a callable or a string of code, not {type(code).__name__}")
        for name, switch in ("memory", self.memory), ("simulate", self.simulate), ("together", self.together):
            if not isinstance(switch, bool):
                raise TypeError(f"{name} must be True or False, not {type(switch).__name__}")
        if not (self.globals is None or isinstance(self.globals, dict)):
            raise TypeError(f"globals must be a dict, not {type(self.globals).__name__}")
        for name, what in ("events", "event names"), ("ignore", "warning codes"):
            given = getattr(self, name)
            words = [given] if isinstance(given, str) else given
            if not isinstance(words, Sequence | Set) or not all(isinstance(word, str) for word in words):
                raise TypeError(f"{name} must be a sequence of {what}")
            object.__setattr__(self, name, tuple(dict.fromkeys(words)))


def check_number(name: str, value: Any, lowest: float, highest: float) -> None:
    if isinstance(value, bool | str) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not lowest <= value <= highest or math.isnan(value):
        raise InputError(f"{name} must be between {lowest:g} and {highest:g}, not {value}")


def check_count(name: str, value: object, lowest: int, highest: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be a whole number, not {type(value).__name__}")
    if not lowest <= value <= highest:
        raise InputError(f"{name} must be between {lowest:,} and {highest:,}, not {value}")


def check_margin(margin: float) -> None:
    """A margin is a fraction: 0.01 is 1%."""
    check_number("margin", margin, 0, 0.99)


def parse_percentage(text: str) -> float:
    """Both 2% and 2 give 0.02. A bare number below 1 could be a fraction too, so it is refused."""
    try:
        value = float(text.strip().removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value < 100:
        raise InputError(f"{text!r} is not a percentage from 0 to 100, such as 1.5%")
    if 0 < value < 1 and "%" not in text:
        raise InputError(f"{text} is ambiguous: write {value:g}% or {value * 100:g}%")
    return value / 100
