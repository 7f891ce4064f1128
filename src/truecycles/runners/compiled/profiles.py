"""Stack samples of a TC_BENCH block, and the names of what they saw."""

import functools
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from truecycles.analysis.profiler import Profiler
from truecycles.analysis.stack_sampling import PERIOD_NS, Alarm, Sighting, alarm
from truecycles.analysis.symbols import SymbolTable, code_mappings, is_runtime
from truecycles.options import Options
from truecycles.results.labels import encodable
from truecycles.results.profiles import FIXED_PLACES, TARGET, Place
from truecycles.runners.compiled.instrument import ProgramInstrument
from truecycles.runners.compiled.process import Kind, LoopProcess
from truecycles.sampling.instrument import Reading
from truecycles.targets.base import Target

_CALL_BYTES = (4,) if platform.machine() == "aarch64" else (5, 6)
_CALL = re.compile(r":\s+(?:callq?|bl)\s.*<([A-Za-z_]\w*)@")


class _Function(NamedTuple):
    file: str
    symbol: str
    address: int | None = None
    """In that file, if the symbol is its own."""


class ProgramProfiler(Profiler):
    """Time in a library without symbols, or in libc, goes to the function through which it was entered."""

    def __init__(
        self,
        target: Target,
        process: LoopProcess,
        instrument: ProgramInstrument,
        options: Options,
        seconds: float,
    ) -> None:
        self._process, self._timed_part = process, instrument.timed_part
        self._program = os.path.realpath(os.fsdecode(process.job.address.program))
        self._functions: dict[tuple[str, str], tuple[int, _Function]] = {}
        self._tables, self._mappings = functools.cache(SymbolTable), list[tuple[int, int, int, str]]()
        self._stack_at = functools.lru_cache(20_000)(self._named)
        self._callee = functools.cache(self._called_before)
        super().__init__(target, instrument, options, seconds)

    def _prepare(self, seconds: float) -> None:
        self._mappings = list(code_mappings(self._process.pid))

    def _read(self, calls: int, *, sampled: bool) -> tuple[Any, Reading]:
        if not sampled:
            return self._instrument.read(self._target.batch(calls), probed=False)
        sampling = PERIOD_NS, self.gentle, alarm(self.gentle) is Alarm.USER_TIME
        batch = self._process.run(calls, kind=Kind.SAMPLE, sampling=sampling)
        reading, (spent, *words) = self._timed_part(batch), batch.more
        return (_sightings(words), max(reading.cpu - spent, 0) / 1e9), reading

    def _stack(self, sighting: Sighting) -> tuple[int, ...]:
        return self._stack_at(sighting.codes)

    def _seen(self) -> tuple[list[Place], dict[int, int] | None, list[str]]:
        functions = [function for _, function in self._functions.values()]
        symbols = [each.symbol for each in functions]
        names = _output("c++filt", *symbols).splitlines() if symbols else []
        sources: dict[_Function, tuple[str, int | None]] = {}
        for file in {each.file for each in functions if not is_runtime(each.file)}:
            sources |= _sources([each for each in functions if each.file == file and each.address])
        places = []
        for function, name in zip(functions, names if len(names) == len(symbols) else symbols, strict=True):
            whole = self._process.job.labels["file"] if function.file == self._program else function.file
            file, line = sources.get(function, (whole, None))
            places.append(Place(encodable(name), "native", encodable(file), line))
        return [*FIXED_PLACES, *places], None, []

    def _named(self, addresses: tuple[int, ...]) -> tuple[int, ...]:
        """From the innermost address out; the answer is outermost first."""
        frames = [self._locate(address) for address in addresses]
        found: list[_Function] = []
        for depth, (file, offset) in enumerate(frames):
            table = self._tables(file)
            own = table.function_at(offset - bool(depth))  # an outer address lies just after its call
            # The parts and copies that a compiler makes of a function, such as .cold, count as that one.
            symbol = own and (own[1].partition(b".")[0] or own[1]).decode(errors="replace")
            function = _Function(file, symbol, table.address_of(own[0])) if own and symbol else None
            outer = frames[depth + 1] if depth + 1 < len(frames) else None
            if file != self._program and not (outer and outer[0] == file):
                entered = outer and (is_runtime(file) or not own) and self._callee(*outer)
                function = _Function(file, entered) if entered else function
                function = function or _Function(file, f"({os.path.basename(file) or 'unknown'})")
            elif is_runtime(file):
                continue
            found += filter(None, [function])
            if function and function.symbol.startswith("tc_bench_"):
                break
        return FIXED_PLACES.index(TARGET), *map(self._index, reversed(found))

    def _index(self, function: _Function) -> int:
        return self._functions.setdefault(function[:2], (len(FIXED_PLACES) + len(self._functions), function))[
            0
        ]

    def _locate(self, address: int) -> tuple[str, int]:
        found = (each for each in self._mappings if each[0] <= address < each[1])
        start, _, offset, file = next(found, (address, 0, 0, ""))
        return file, address - start + offset

    def _called_before(self, file: str, offset: int) -> str | None:
        """The library function that the instruction before this place calls, which may have jumped on."""
        end = self._tables(file).address_of(offset)
        for size in _CALL_BYTES:
            span = f"--start-address={end - size}", f"--stop-address={end}"
            if found := _CALL.search(_output("objdump", "-d", "--no-show-raw-insn", *span, file)):
                return found[1]
        return None


def _sightings(words: Sequence[int]) -> Iterator[Sighting]:
    start = 0
    while start < len(words):
        weight, depth = words[start : (start := start + 2)]
        yield Sighting((weight or 1) / 1e9, False, 0, 0, tuple(words[start : (start := start + depth)]))


def _sources(functions: Sequence[_Function]) -> dict[_Function, tuple[str, int | None]]:
    """For those of one file, as far as that has debugging information."""
    if not functions:
        return {}
    listing = _output(
        "addr2line", "-a", "-i", "-e", functions[0].file, *(hex(f.address or 0) for f in functions)
    )
    sources = {}
    for function, lines in zip(functions, re.split(r"(?m)^0x[0-9a-f]+\n", listing)[1:], strict=False):
        # Earlier lines are of what was inlined at its start.
        if found := re.fullmatch(r"([^?].*?):(?:([1-9]\d*).*|.)", lines.strip().rpartition("\n")[2]):
            path = os.path.normpath(found[1])
            sources[function] = path.removeprefix(os.getcwd() + os.sep), int(found[2]) if found[2] else None
    return sources


def _output(tool: str, *arguments: str) -> str:
    """Of one of binutils, or nothing without it."""
    if not shutil.which(tool):
        return ""
    done = subprocess.run([tool, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return done.stdout.decode(errors="replace")
