"""`--run`: a command, from its start to its end."""

from collections.abc import Callable

from truecycles.analysis.callgrind import Callgrind
from truecycles.analysis.simulation import Stretch
from truecycles.gate.suites.programs.base import ProgramBenchmark, TimedPart
from truecycles.gate.suites.programs.host import Host
from truecycles.gate.suites.programs.names import command_name
from truecycles.runners.programs.commands import Command, shell_if_needed
from truecycles.runners.programs.launcher import Streams
from truecycles.runners.programs.simulating import count_run


class WholeCommand(ProgramBenchmark):
    def __init__(self, text: str, host: Host) -> None:
        super().__init__(command_name(text), host, shell_if_needed(host.moved(text))._replace(text=text))

    def read(self, calls: int, seconds: float) -> TimedPart:
        run = self.probed.run(self.command, Streams())
        return TimedPart(run, 1, run.outcome.cost, run.outcome.cpu)

    def count(self, callgrind: Callgrind, run: Callable[[Command], object]) -> Stretch:
        return Stretch(1, count_run(callgrind, self.command, run, functions=True))
