"""Exact-count mode with code before and after each round, as pytest-benchmark's `pedantic` has."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from truecycles.options import Options
from truecycles.runners.session import Measured, measure
from truecycles.sampling.laps import Pacer
from truecycles.targets import inputs, loops
from truecycles.targets.base import Call
from truecycles.targets.fresh import Fresh
from truecycles.targets.making import needs_event_loop
from truecycles.targets.python import LOOP_FILENAME, LoopTarget, is_async
from truecycles.targets.workspace import Workspace

Arguments = tuple[tuple[Any, ...], dict[str, Any]]

_INPUTS = ("_tc_args", "_tc_kwargs")


@dataclass(frozen=True)
class Stage:
    """`arrange` gives one round's arguments, and `clear` receives them after the round."""

    function: Callable[..., object]
    arrange: Callable[[], Arguments]
    clear: Callable[..., object] | None


def measure_staged(stage: Stage, options: Options, name: str, turns: Pacer | None = None) -> Measured:
    workspace = Workspace(options.globals)

    def run() -> Measured:
        target = _Staged(stage, workspace, name).wait_with(options.wait, workspace)
        measured = measure([target], options, turns=turns)[0]
        target.end_round()
        return measured

    return workspace.conduct(run, awaits=needs_event_loop([stage.function], options))


class _Staged(LoopTarget):
    def __init__(self, stage: Stage, workspace: Workspace, name: str) -> None:
        awaits = is_async(stage.function)
        body = ast.parse(f"{'await ' * awaits}{loops.FUNCTION}(*{_INPUTS[0]}, **{_INPUTS[1]})").body
        bound = {loops.FUNCTION: stage.function}
        super().__init__(body, LOOP_FILENAME, bound, awaits, workspace, Fresh(stage.arrange, _INPUTS))
        self.name = name
        self._stage = stage
        self._arguments: Arguments | None = None

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        self.end_round()
        self._arguments = self._stage.arrange()
        return self._batch_of(repeat(self._arguments, calls), keep_value)

    def end_round(self) -> None:
        arguments, self._arguments = self._arguments, None
        if arguments and self._stage.clear:
            self._stage.clear(*arguments[0], **arguments[1])

    def watched(self) -> inputs.Watched:
        return inputs.Watched()  # resetting state is what the code around a round is for

    def _callees(self) -> dict[str, Any]:
        return {}
