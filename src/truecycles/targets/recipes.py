"""How to make targets again in another process."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from truecycles.options import Options
from truecycles.targets.base import Target
from truecycles.targets.making import make_target, needs_event_loop, parse_targets
from truecycles.targets.workspace import Workspace

Maker = Callable[[Sequence[Any], Workspace, Options], list[Target]]
"""Runs the setup, and makes the targets from the parsed code."""


def one_each(parsed: Sequence[Any], workspace: Workspace, options: Options) -> list[Target]:
    workspace.set_up(options.setup)
    return [make_target(item, workspace, options) for item in parsed]


class Recipe(NamedTuple):
    code: Sequence[Any]
    options: Options
    make: Maker = one_each

    def cook(self, use: Callable[[list[Target]], object]) -> None:
        parsed, workspace = parse_targets(self.code), Workspace(self.options.globals)
        workspace.conduct(
            lambda: use(self.make(parsed, workspace, self.options)),
            awaits=needs_event_loop(parsed, self.options),
        )
