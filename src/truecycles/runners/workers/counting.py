"""Both sides of counting a worker's calls under Callgrind."""

import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from truecycles import _core
from truecycles.options import Options
from truecycles.targets.base import Call, Target
from truecycles.targets.python import LoopTarget
from truecycles.workers.protocol import Countable, CountCalls, Ready

_FEWEST_WITH_LEAD = 3
_WARM_UP_CALLS = 10
"""CPython specialises a function within this many."""


def serve_counts(ask: Callable[[Struct], Any], targets: Sequence[Target], options: Options) -> None:
    """Warm up, which Callgrind only runs, and then make the calls that the parent orders, which it counts."""
    collects, exact = gc.isenabled(), options.rounds is not None
    programs = [target.address() for target in targets]
    for target in (own for own, program in zip(targets, programs, strict=True) if not program):
        for number in range(options.warmup if exact else _WARM_UP_CALLS):
            _make(target.batch(options.batch or 1) if exact or number else target.first_batch())
        for _ in range(_WARM_UP_CALLS):
            _make(target.empty_batch(1))
    largest = [_largest_batch(target, options) for target in targets]
    interpreted = [isinstance(target, LoopTarget) for target in targets]
    gc.collect()
    order, current = (
        ask(
            Countable(
                os.getpid(), largest, interpreted, options.rounds, _packages(), [*options.ignore], programs
            )
        ),
        None,
    )
    _core.set_instrumented(True)
    try:
        while isinstance(order, CountCalls):
            target = targets[order.target]
            if target is not current:
                _filling = None  # or it would leave new holes
                gc.collect(1)
                current, _filling = target, _core.fill_heap()
            for prepare in target.batch, target.empty_batch:
                # A call just before takes back the caches and free lists that the messages have used.
                lead = prepare(1) if order.calls >= _FEWEST_WITH_LEAD and not options.batch else None
                call = prepare(order.calls)
                (gc.enable if options.gc else gc.disable)()
                if lead:
                    _make(lead)
                _core.dump_call(*call)
                gc.disable()  # so that only the target's own allocations start a collection
                del call, lead
            order = ask(Ready())
    finally:
        _core.set_instrumented(False)
        (gc.enable if collects else gc.disable)()


def _make(call: Call) -> None:
    call.function(*call.arguments)


def _largest_batch(target: Target, options: Options) -> int:
    if options.batch or options.rounds:
        return options.batch or 1
    return max(target.inputs_that_fit(options.fresh_memory), 1)


def _packages() -> dict[str, str]:
    """The versions of the installed ones that are loaded, but for those that do the measuring."""
    tops = {
        name: getattr(module, "__dict__", {}) for name, module in [*sys.modules.items()] if "." not in name
    }
    return {
        name: version
        for name, names in tops.items()
        if isinstance(version := names.get("__version__"), str)
        and "-packages" in str(names.get("__file__"))
        and name.lstrip("_") not in ("truecycles", "msgspec", "cloudpickle", "pytest", "pluggy")
    }
