"""From what a user passes to a target. A new kind of target is recognised here."""

from collections.abc import Sequence
from typing import Any

from truecycles.options import Code, Options
from truecycles.targets.base import Target
from truecycles.targets.fresh import resolve_fresh
from truecycles.targets.python import Function, Statement, is_async
from truecycles.targets.source import Source, parse
from truecycles.targets.workspace import Workspace

Benchable = Code | Target


def parse_targets(code: Sequence[object]) -> list[Source | Benchable]:
    """Check every target, so that a mistake in one shows before any code runs."""
    parsed: list[Source | Benchable] = []
    for number, item in enumerate(code, 1):
        if isinstance(item, str):
            parsed.append(parse(item, "statement" if len(code) == 1 else f"statement {number}"))
        elif isinstance(item, Target) or callable(item):
            parsed.append(item)
        else:
            raise TypeError(
                f"a target is a callable, a statement or native(...), not {type(item).__name__}; "
                "pass the function itself, without calling it"
            )
    return parsed


def needs_event_loop(targets: Sequence[object], options: Options) -> bool:
    around = {"setup": options.setup, "wait": options.wait}
    code = [parse(item, label) if isinstance(item, str) else item for label, item in around.items()]
    return any(item.awaits if isinstance(item, Source) else is_async(item) for item in [*targets, *code])


def make_target(item: Any, workspace: Workspace, options: Options) -> Target:
    fresh = resolve_fresh(options.fresh, workspace.namespace)
    if isinstance(item, Target):
        target = item.for_run(fresh)
    else:
        target = (
            Statement(item, workspace, fresh)
            if isinstance(item, Source)
            else Function(item, workspace, fresh)
        )
    return target.wait_with(options.wait, workspace)
