"""What one target was seen to do, from its first call to a few more after the run."""

import time
from collections.abc import Callable
from functools import cached_property
from types import CoroutineType
from typing import Any

from truecycles.results.records import Result
from truecycles.sampling.track import Track
from truecycles.targets.inputs import Watched
from truecycles.targets.peeking import type_name
from truecycles.validity.agreement import differ
from truecycles.validity.first_call import FirstCall, later_seconds
from truecycles.validity.laziness import is_pending, is_unconsumed, with_items
from truecycles.validity.mutation import MutationWatch
from truecycles.validity.sketches import BRIEF, UNKNOWN, is_telling, sketch
from truecycles.validity.snapshot import Aspect

_QUICK_CALL_SECONDS = 0.05
_REPEATS, _CONVINCING_REPEATS = 100, 10
_REPEAT_SECONDS = 0.01


class Behaviour:
    """Create it just before the first call."""

    def __init__(self, track: Track, watched: Watched) -> None:
        self.track = track
        self.inputs = MutationWatch(watched)
        self.pending: list[str] = []
        """How the target came by each awaitable that it dropped, such as "returns"."""
        self.unconsumed: list[str] = []
        self.first_call = FirstCall(watched)

    def after_first_call(self) -> None:
        self.first_call.stop()
        self.inputs.look()
        self.value = self.track.last_value
        self._find_undone(self.value, "returns {}")
        # Comparing a lazy array would compute it.
        self.first = self.later = UNKNOWN if self.unconsumed else sketch(self.value, BRIEF)
        for name, value in self.track.target.leftovers().items():
            self._find_undone(value, f"gives `{name}` {{}}")

    def after_run(self, result: Result, rivals: "list[Behaviour]", *, compared: bool) -> None:
        """`rivals` are all the run's targets, the baseline first. Where `compared`, they do one job."""
        self.result, self.rivals, self.compared = result, rivals, compared
        self.later_seconds = later_seconds(result)
        track = self.track
        self.called_twice = track.calls > (result.samples.batch if track.exact else 1)
        self._can_call = not track.exact and self.later_seconds < _QUICK_CALL_SECONDS
        if track.exact and track.last_value is not self.value:  # or a rival may have written to it since
            self.later = sketch(track.last_value, BRIEF)
            self._close_coroutines(track.last_value)
        if not self.called_twice:
            return
        if self._can_call and len(rivals) > 1 and self.inputs.touched():
            self._again(0)  # to write over what a rival left in a shared output
        self.inputs.look()
        # One call on its own shows what the target still changes, and what it returns by now.
        stirred = self.inputs.stirred()
        if self._can_call and (stirred or is_telling(self.first)):
            self.later = self._again(BRIEF)
            if stirred and self._can_call:
                self.inputs.look()

    @cached_property
    def result_changed(self) -> bool:
        return differ(self.first, self.later)

    def keeps_returning(self, expected: object, room: int) -> tuple[bool, bool]:
        """Whether further calls all return this, and whether there were enough to rule out chance."""
        deadline, count = time.thread_time() + _REPEAT_SECONDS, 0
        while self._can_call and count < _REPEATS:
            if differ(expected, self._again(room)):
                return False, True
            count += 1
            if time.thread_time() > deadline or count * self.later_seconds > _REPEAT_SECONDS:
                break
        return True, count >= _CONVINCING_REPEATS

    def always_returns(self, expected: object, room: int) -> bool:
        constant, sure = self.keeps_returning(expected, room)
        return constant and (sure or not (self.inputs.draws() or self.inputs.draws(Aspect.PLACE)))

    def steady_value(self) -> object:
        """A sketch of what every call returns, if that can be told."""
        steady = is_telling(self.first) and not self.result_changed and self.always_returns(self.first, BRIEF)
        return self.first if steady else UNKNOWN

    def _again(self, room: int) -> object:
        try:
            value = self.track.call_once()
        except Exception:  # noqa: BLE001 (its input may have just run out, which must not lose the result)
            self._can_call = False
            return UNKNOWN
        return sketch(value, room)

    def _find_undone(self, found: object, verb: str) -> None:
        for value in with_items(found):
            if _safely(is_pending, value):
                self.pending.append(verb.format("an awaitable"))
            elif _safely(is_unconsumed, value) and not self.inputs.holds(value):
                self.unconsumed.append(verb.format(f"a lazy {type_name(value)}"))
        self._close_coroutines(found)

    def _close_coroutines(self, found: object) -> None:
        """So that Python doesn't warn of them too. Closing one that has not started runs none of it."""
        for value in with_items(found):
            if type(value) is CoroutineType and not (value.cr_suspended or self.inputs.holds(value)):
                value.close()


def _safely(test: Callable[[Any], bool], value: object) -> bool:
    try:
        return test(value)
    except Exception:  # noqa: BLE001 (a library's object may refuse in any way)
        return False
