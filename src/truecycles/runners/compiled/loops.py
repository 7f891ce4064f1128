"""Measures a TC_BENCH block in this process, which must be one that may crash."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.results.profiles import OwnTimes
from truecycles.results.records import Caveat, Result
from truecycles.runners.session import measure
from truecycles.sampling.turns import Pacer
from truecycles.targets.building import Build
from truecycles.targets.timed_loop import LoopAddress, TimedLoop
from truecycles.workers.protocol import Pipes
from truecycles.workers.serving import Parent

OPTIMISED_AWAY = Caveat(
    "below-floor",
    "Its loop was optimised away: the compiler removed the work, or moved it out of the loop.",
    "Pass the result to `tc_keep`, and each input to `tc_hide` inside the loop.",
)


class LoopJob(Struct, tag=True):
    address: LoopAddress
    file: str
    compiler: str
    options: dict[str, Any]
    takes_turns: bool
    log: str = ""

    @classmethod
    def of(
        cls,
        build: Build,
        name: str,
        layout: int,
        size: int | None,
        options: dict[str, Any],
        *,
        takes_turns: bool,
    ) -> Self:
        folders = list(map(os.fsencode, build.library_folders))
        address = LoopAddress(os.fsencode(build.library(layout)), folders, name, layout, size)
        return cls(address, encodable(build.file), encodable(build.compiler), options, takes_turns)


def measure_loop(job: LoopJob, turns: Pacer | None) -> Result:
    """A sweep divides by its sizes itself, so there the items don't count."""
    try:
        loop, options = TimedLoop(job.address), Options(**job.options)
        options = dataclasses.replace(options, per=options.per * (1 if job.address.size else loop.items))
        result = measure([loop], options, turns=turns)[0].result
    except RuntimeError as error:
        raise InputError(str(error)) from None
    loop.end()
    warnings = [OPTIMISED_AWAY if w.code == OPTIMISED_AWAY.code else w for w in result.warnings]
    return replace(result, warnings=warnings, extra={"file": job.file, "compiler": job.compiler})


class LoopParent(Parent):
    """In a profile, the library goes by the name of its source, which is the same in every build."""

    def __init__(self, pipes: Pipes[Any], job: Callable[[], LoopJob]) -> None:
        super().__init__(pipes)
        self._job = job

    def ask(self, report: Struct) -> Any:
        if isinstance(report, OwnTimes):
            library = encodable(os.path.realpath(os.fsdecode(self._job().address.library)))
            places = [replace(p, file=self._job().file) if p.file == library else p for p in report.places]
            report = replace(report, places=places)
        return super().ask(report)
