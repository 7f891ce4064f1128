"""`--import`: a new interpreter times its own import of a module."""

import re
import sys
from collections.abc import Callable

from truecycles.analysis.callgrind import Callgrind
from truecycles.analysis.simulation import Stretch
from truecycles.gate.suites.programs.base import ProgramBenchmark, TimedPart
from truecycles.gate.suites.programs.host import Host
from truecycles.gate.suites.programs.names import import_name
from truecycles.runners.programs.commands import Command
from truecycles.runners.programs.launcher import CommandError, Streams
from truecycles.runners.programs.simulating import count_run
from truecycles.stats.imports import ModuleTime

# Before the import it uses only what every interpreter has loaded, and after it only what it has kept.
_TIMER = """
import os, sys, time
def now(open=os.open, read=os.read, close=os.close):
    try:
        file = open("/proc/thread-self/schedstat", 0)
        delay = int(read(file, 99).split()[1]) / 1e9
        close(file)
    except OSError:
        delay = 0
    return [clock() for clock in clocks] + [delay]
clocks = time.perf_counter, time.process_time, time.thread_time
answer, module = sys.argv.pop(), sys.argv.pop()
if "importtime" in sys._xoptions:
    import gc
    gc.disable()
    os.write(2, b"import time: start\\n")
before = now()
__import__(module)
spent = [after - before for before, after in zip(before, now())]
if "importtime" in sys._xoptions:
    os.write(2, b"import time: end\\n")
import atexit, resource
with open(answer, "w") as file:
    print(*spent, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), file=file)
atexit._run_exitfuncs()
os._exit(0)
"""
_LINE = re.compile(r"^import time: +(\d+) \| +\d+ \|( +)(\S+)$", re.MULTILINE)


class Import(ProgramBenchmark):
    unit = "import"

    def __init__(self, module: str, host: Host) -> None:
        name = import_name(module)
        command = Command(name, [sys.executable, "-c", _TIMER, module, str(host.answer)], "statement")
        super().__init__(name, host, command)
        self._bare = command._replace(argv=[*command.argv[:3], "sys", command.argv[-1]])

    def read(self, calls: int, seconds: float) -> TimedPart:
        self.host.answer.write_bytes(b"")
        run = self.probed.run(self.command, Streams())
        if not (spent := self.host.answer.read_text().split()):
            raise CommandError(f"{self.command} ended the interpreter")
        elapsed, process, thread, delay, children = map(float, spent)
        lost = max(delay - (process - thread) - children, 0)
        return TimedPart(run, 1, max(elapsed - lost, thread), process + children)

    def count(self, callgrind: Callgrind, run: Callable[[Command], object]) -> Stretch:
        return Stretch(1, *(count_run(callgrind, command, run) for command in (self.command, self._bare)))

    def peak(self) -> int:
        return max(self.peak_of(self.command) - self.peak_of(self._bare), 0)

    def modules(self) -> list[ModuleTime]:
        """With the collector off, since a collection is charged to whichever module it falls in."""
        python, *rest = self.command.argv
        self.launcher.run(self.command._replace(argv=[python, "-X", "importtime", *rest]), Streams())
        log = self.launcher.errors().partition("import time: start")[2].partition("import time: end")[0]
        return parse_import_times(log)


def parse_import_times(log: str) -> list[ModuleTime]:
    """Each module comes after those that it imports, which are indented further."""
    found: dict[str, ModuleTime] = {}
    outer: list[tuple[int, str]] = []
    for microseconds, indent, name in reversed(_LINE.findall(log)):
        outer = [each for each in outer if each[0] < len(indent)]
        importer = next((above for _, above in reversed(outer) if above != name), None)
        # A package that imports the module which was asked for makes that module appear twice.
        first = found.get(name, ModuleTime(name, importer, 0))
        found[name] = first._replace(seconds=first.seconds + int(microseconds) / 1e6)
        outer.append((len(indent), name))
    return list(found.values())
