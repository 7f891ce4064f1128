"""A worker's end of the pipes to the gate, and its side of taking turns."""

import os

import msgspec

from truecycles.gate.heap import stir_heap
from truecycles.gate.messages import Brief, Go, Order, Pin, Report, Waiting
from truecycles.sampling.sampler import Turn
from truecycles.sampling.track import Track

_decode = msgspec.json.Decoder(Order).decode


class Channel:
    def __init__(self, orders: int, reports: int) -> None:
        self._orders, self._reports = os.fdopen(orders, "rb"), os.fdopen(reports, "wb")
        os.set_inheritable(orders, False)
        os.set_inheritable(reports, False)
        self._affinity: set[int] | None = None

    def read_brief(self) -> Brief | None:
        return msgspec.json.decode(line, type=Brief) if (line := self._orders.readline()) else None

    def tell(self, report: Report) -> None:
        self._reports.write(msgspec.json.encode(report) + b"\n")
        self._reports.flush()

    def ask(self, report: Report) -> Order:
        self.tell(report)
        if not (line := self._orders.readline()):
            os._exit(1)  # the gate has gone
        order: Order = _decode(line)
        return order

    def wait(self, track: Track) -> Turn | None:
        order = self.ask(Waiting(track.batch, track.exact))
        if isinstance(order, Go):
            if order.relocate and not track.exact:
                stir_heap()
            return Turn(order.batch, order.relocate)
        if isinstance(order, Pin) and order.cpu is not None:
            self._affinity = os.sched_getaffinity(0)
            os.sched_setaffinity(0, {order.cpu})
        return None

    def unpin(self) -> None:
        if self._affinity:
            os.sched_setaffinity(0, self._affinity)
