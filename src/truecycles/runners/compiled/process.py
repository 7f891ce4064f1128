"""One running program of TC_BENCH blocks, and the orders that truecycles_main.c takes."""

import os
import random
import socket
import struct
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import IntEnum
from itertools import count
from typing import Any, NamedTuple

from msgspec import Struct

from truecycles.sampling.instrument import Reading
from truecycles.targets.base import LoopAddress
from truecycles.targets.building import WORKER
from truecycles.text import say
from truecycles.workers.protocol import last_output
from truecycles.workers.scratch import Scratch
from truecycles.workers.worker import Lost, Worker, end_workers, start_workers

_READING_WORDS = 14
_logs = count()


class Words(Struct, tag=True, gc=False):
    words: list[int]


class Kind(IntEnum):
    TIME = 0
    CONTROL = 1
    SAMPLE = 2
    TRACE_HEAP = 3
    COUNT = 4
    END = 5
    AGAIN = 6
    TAKE_COUNTERS = 7


class BlockJob(NamedTuple):
    address: LoopAddress
    name: str
    timeout: float
    labels: Mapping[str, str] = {}
    """For its result."""
    subject: Any = None
    """For the error, if it is lost."""


class Batch(NamedTuple):
    reading: Reading
    """With the untimed sections in it."""
    untimed: int
    """Ticks."""
    pauses: int
    more: list[int]


class LoopProcess:
    """It rests in its loop, with its set-up done."""

    def __init__(self, job: BlockJob, worker: Worker, post: socket.socket) -> None:
        self.job, self.worker, self._post, self.pid = job, worker, post, worker.process.pid
        size, shift = job.address.size, random.Random(job.address.layout).randrange(0, 4096, 16)
        size_was_read, items, *code = self._ask(size or 0, shift)
        self.items: float = struct.unpack("d", struct.pack("q", items))[0]
        self.loops = [struct.pack("qq", *code[at : at + 2]) for at in range(0, len(code), 2)]
        """The machine code from where each copy of the loop steps its counter."""
        if size and not size_was_read:
            raise Lost(worker, "failed: it takes no size: call tc_size() before its TC_LOOP")
        if not 1e-9 <= self.items <= 1e15:
            raise Lost(worker, f"failed: tc_items takes a positive count, not {self.items:g}")

    def run(
        self,
        iterations: int,
        pauses: int = 0,
        kind: Kind = Kind.TIME,
        *,
        probe_loops: int = 0,
        scheduled: bool = True,
        sampling: Sequence[int] = (),
    ) -> Batch:
        """With no iterations, it makes that many empty `pauses`. `sampling` is the period and the alarm."""
        words = self._ask(kind, iterations, pauses, probe_loops, scheduled, *sampling)
        *fields, migrated = words[:_READING_WORDS]
        untimed, pauses, counts, *rest = words[_READING_WORDS:]
        reading = Reading(*fields)  # type: ignore[arg-type]
        reading.migrated, reading.counts = bool(migrated), tuple(rest[:counts])
        return Batch(reading, untimed, pauses, rest[counts:])

    def give_counters(self, descriptors: Sequence[int]) -> None:
        if descriptors:
            socket.send_fds(self._post, [b"."], descriptors)
            self.run(0, kind=Kind.TAKE_COUNTERS)

    def start_again(self) -> None:
        """Run what follows the loop, and then the set-up."""
        self._ask(Kind.AGAIN)

    def end(self) -> None:
        """Run what follows the loop, and pass on what the program has said."""
        self._ask(Kind.END)
        self.worker.join()
        if said := last_output(self.worker.log):
            say(said)

    def _ask(self, *words: int) -> list[int]:
        self.worker.send(Words(list(map(int, words))))
        answer: list[int] = self.worker.receive().words
        return answer[1:]


@contextmanager
def started(
    job: BlockJob,
    scratch: Scratch,
    *,
    quiet: bool = False,
    under: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
) -> Iterator[LoopProcess]:
    """Raises Lost if the program fails, crashes or hangs, at any point."""
    command = [*under, os.fsdecode(job.address.program), WORKER, job.address.name]
    ours, theirs = socket.socketpair()
    with ours, theirs:
        (worker,) = start_workers(
            scratch,
            command,
            Words,
            [scratch.folder / f"{next(_logs)}.log"],
            job.timeout,
            stdin=theirs,
            stdout=subprocess.DEVNULL if quiet else None,
            env=os.environ | dict(variables or {}),
        )
        worker.name, worker.subject = job.name, job.subject
        try:
            yield LoopProcess(job, worker, ours)
        finally:
            end_workers(scratch, [worker])
