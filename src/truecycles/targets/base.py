"""What the sampler needs of a target. A new kind of target is a subclass of `Target`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

from msgspec import Struct

from truecycles.errors import InputError
from truecycles.options import Code
from truecycles.targets import inputs
from truecycles.targets.fresh import Fresh
from truecycles.targets.loops import Scope
from truecycles.targets.waiting import Waiter, resolve_wait
from truecycles.targets.workspace import Workspace


class LoopAddress(Struct):
    """Which TC_BENCH block of which program."""

    program: bytes
    name: str
    layout: int
    size: int | None


class Call(NamedTuple):
    """A batch with its inputs made, ready to be timed."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


class Target(ABC):
    name: str
    fresh: Fresh | None = None
    _scope: Scope | None = None
    _waiter: Waiter | None = None

    @property
    def unwaited(self) -> str | None:
        """What the calls so far left running that nothing waits for, such as "an unfinished Future"."""
        return self._waiter.unwaited if self._waiter else None

    @property
    def shortest_batch(self) -> float:
        """Seconds that a batch should last at least, since it fills and drains a queue. Set by the first."""
        return self._waiter.shortest_batch if self._waiter else 0

    @abstractmethod
    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        """Prepare that many calls. With `keep_value`, it returns the last call's value if that is free."""

    @abstractmethod
    def empty_batch(self, calls: int) -> Call:
        """The same loop with nothing in it."""

    @abstractmethod
    def watched(self) -> inputs.Watched:
        """The inputs that one call could change for the next."""

    def first_batch(self) -> Call:
        """One call, for its value alone."""
        return self.batch(1, keep_value=True)

    def leftovers(self) -> dict[str, object]:
        """What a statement last assigned to names that it never reads. The next call should free them."""
        return {}

    def for_run(self, fresh: Fresh | None) -> "Target":
        """A copy for one run to name and feed, leaving the caller's object as it was."""
        if fresh:
            raise InputError(f"fresh does not apply to {self.name}")
        return copy.copy(self)

    def wait_with(self, wait: Code | None, workspace: Workspace) -> Self:
        """End each batch with `wait`, and by waiting for any device that the first batch finds in use."""
        self._waiter = Waiter(
            resolve_wait(wait, workspace, self._scope),
            lambda: self.watched().objects.values(),
            self.leftovers,
        )
        return self

    def relocate(self, call_seconds: float, briefly: bool = False) -> None:  # noqa: B027 (optional)
        """Move the code to other addresses, if possible, so that luck in layout averages out.

        With `briefly`, only one or two calls will come before the next is timed.
        """

    def is_jitted(self) -> bool:
        """Whether a JIT compiles what `relocate` moves."""
        return False

    def inputs_that_fit(self, memory: int) -> int:
        """How many fresh inputs that many bytes hold."""
        return memory // (self.fresh.input_bytes or 1) if self.fresh else 2**62

    def address(self) -> LoopAddress | None:
        """Where it is, if it is a loop in a program of its own."""
        return None

    def does_nothing(self) -> bool:
        """Whether the code is known to do no work beyond being called."""
        return False

    def is_empty(self) -> bool:
        """Whether its loop is the empty one, so that any difference between them is luck."""
        return False

    def _waited(self, call: Call, *, keep_value: bool = False, empty: bool = False) -> Call:
        if not (waiter := self._waiter):
            return call
        function = (
            waiter.around_empty(call.function)
            if empty
            else waiter.around(call.function, keep_value=keep_value)
        )
        return Call(function, call.arguments)
