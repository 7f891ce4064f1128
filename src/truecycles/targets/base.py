"""What the sampler needs of a target. A new kind of target is a subclass of `Target`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from truecycles.errors import InputError
from truecycles.targets import inputs
from truecycles.targets.fresh import Fresh


class Call(NamedTuple):
    """A batch with its inputs made, ready to be timed."""

    function: Callable[..., object]
    arguments: tuple[object, ...]


class Target(ABC):
    name: str
    fresh: Fresh | None = None
    unwaited: str | None = None
    """What the calls so far left running that nothing waits for, such as "an unfinished Future"."""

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

    def relocate(self, call_seconds: float) -> None:  # noqa: B027 (optional)
        """Move the code to other addresses, if possible, so that luck in layout averages out."""

    def does_nothing(self) -> bool:
        """Whether the code is known to do no work beyond being called."""
        return False
