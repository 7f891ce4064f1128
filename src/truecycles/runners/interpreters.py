"""Code that is timed in a new interpreter for each call. The start and the setup are left out."""

import dataclasses
import functools
import marshal
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple, NoReturn

from truecycles import _core
from truecycles.analysis.memory_trace import Untraceable
from truecycles.counters.perf.meter import Meter, open_meter
from truecycles.errors import InputError
from truecycles.options import Options
from truecycles.runners.session import Measured, measure
from truecycles.sampling.driven import Driven
from truecycles.sampling.instrument import Instrument, Reading
from truecycles.sampling.laps import Pacer
from truecycles.targets.base import Call
from truecycles.targets.inputs import Watched
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch

ELSEWHERE = "each call runs in a new interpreter, where only its time is read."
_SCRIPT = Path(__file__).with_name("interpreter_process.py")


class RawCode(NamedTuple):
    source: Callable[[], tuple[str, str]]
    """Gives the statement and the setup, for each interpreter."""
    number: int
    """How often each runs the statement."""
    variables: Mapping[str, str]
    """Added to its environment."""


def measure_raw(code: RawCode, options: Options, name: str, turns: Pacer | None = None) -> Measured:
    # The first interpreter may have to compile what it imports, which says nothing about the others.
    options = dataclasses.replace(options, batch=1, per=code.number, ignore=(*options.ignore, "first-call"))
    with Scratch() as scratch, open_meter(()) as meter:
        meter.reasons |= dict.fromkeys(["cycles", *options.events], ELSEWHERE)
        return measure([_NewInterpreter(code, options, name, meter, scratch)], options, turns=turns)[0]


class _Relay(Instrument):
    """Passes on the readings that the interpreters took."""

    elsewhere = True

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter, -1)
        self._here = Instrument(meter, -1)

    def read(self, call: Call, *, probed: bool, scheduled: bool = True) -> tuple[object, Reading]:
        reading = call.function(*call.arguments)
        assert isinstance(reading, Reading)
        return None, reading

    def read_control(self, loops: int) -> Reading:
        return self._here.read_control(loops)


class _NewInterpreter(Driven):
    def __init__(self, code: RawCode, options: Options, name: str, meter: Meter, scratch: Scratch) -> None:
        self.name, self.options, self.instrument = name, options, _Relay(meter)
        self._code, self._scratch = code, scratch
        self._variables = {**os.environ, **code.variables}
        given = [*filter(None, code.variables.get("PYTHONPATH", "").split(os.pathsep))]
        self._path = ["", *given, *map(str, sys.path)]
        if inherited := os.environ.get("PYTHONPATH"):  # the gate's import hook is there
            self._variables["PYTHONPATH"] = os.pathsep.join([inherited, *given])

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        """The interpreters run now, so that a plan counts their start as it does the making of inputs."""
        return _added([self._run() for _ in range(calls)])

    def empty_batch(self, calls: int) -> Call:
        return _added([self._empty] * calls)

    def watched(self) -> Watched:
        return Watched()

    def memory(self) -> NoReturn:
        raise Untraceable(ELSEWHERE)

    def profiler(self, options: Options, seconds: float) -> NoReturn:
        raise InputError(f"{self.name} has no profile: {ELSEWHERE}")

    def _run(self) -> Reading:
        order, answer, log = (self._scratch.folder / name for name in ("order", "answer", "log"))
        settings = self._code.number, self.options.gc, self.instrument.probe.loops
        order.write_bytes(marshal.dumps((*self._code.source(), *settings, _core.__file__, self._path)))
        answer.unlink(missing_ok=True)
        status = self._scratch.run([sys.executable, "-P", _SCRIPT, order, answer], log, env=self._variables)
        if status or not answer.exists():
            raise InputError(
                f"the interpreter of {self.name} ended with status {status}:\n{last_output(log)}"
            )
        work, self._empty = (Reading(*fields) for fields in marshal.loads(answer.read_bytes()))
        return work


def _added(readings: list[Reading]) -> Call:
    return Call(functools.reduce, (Reading.then, readings))
