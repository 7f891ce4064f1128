"""One run over a set of targets: first calls, sampling, reduction and validity checks."""

from collections.abc import Sequence
from contextlib import ExitStack
from inspect import iscoroutine
from typing import NamedTuple

from msgspec.structs import replace

from truecycles.options import Options
from truecycles.results.records import Result
from truecycles.sampling.garbage import collector_restored
from truecycles.sampling.instrument import open_instrument
from truecycles.sampling.reduction import reduce
from truecycles.sampling.sampler import Turns, sample_exactly, sample_for_budget, sample_in_turns
from truecycles.sampling.track import Track
from truecycles.targets.base import Target
from truecycles.validity import samples
from truecycles.validity.inspection import Inspection


class Measured(NamedTuple):
    result: Result
    value: object
    """What the target's first call returned or, in exact-count mode, its last."""


def measure(
    targets: Sequence[Target], options: Options, *, rivals: bool = True, turns: Turns | None = None
) -> list[Measured]:
    """Sample the targets in turns. Rivals do one job, so their values should agree; a sweep's sizes don't.

    With `turns`, there is one target, and its rival is in another process.
    """
    with open_instrument(options.events, options.cycles) as instrument, ExitStack() as cleanup:
        cleanup.enter_context(collector_restored())
        tracks = [Track(target, instrument, options, rewarm=not rivals) for target in targets]

        inspection = Inspection(cleanup)
        if turns:
            sample_in_turns(tracks[0], options, turns, inspection.first_call)
        elif options.rounds is None:
            for track in tracks:
                with inspection.first_call(track):
                    track.first_call()
            sample_for_budget(tracks, options.budget, instrument.now)
        else:
            sample_exactly(tracks, options, inspection.first_call)
        results = []
        for track in tracks:
            result, conditions = reduce(track, instrument, options)
            caveats = samples.check_samples(track, result, conditions) + result.warnings
            results.append(replace(result, first_call=track.first_seconds, warnings=caveats))
        found = inspection.conclude(tracks, results, rivals=rivals)
        measured = []
        for track, result, caveats in zip(tracks, results, found, strict=True):
            last = track.exact and not iscoroutine(track.last_value)
            value = track.last_value if last else inspection.values[track]
            track.last_value = None  # it may be a coroutine, best dropped while the filter holds
            kept = [caveat for caveat in caveats + result.warnings if caveat.code not in options.ignore]
            measured.append(Measured(replace(result, calls=track.calls, warnings=kept), value))
        return measured
