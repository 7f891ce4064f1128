"""C functions as targets, called from a C loop."""

import ctypes

from truecycles import _core
from truecycles.errors import InputError
from truecycles.targets.base import Call, Target
from truecycles.targets.inputs import Watched
from truecycles.targets.marshalling import from_bits, infer_type, to_bits
from truecycles.targets.signatures import signature_of


def native(function: object, *args: object, overlap: bool = False) -> "Native":
    """A target that calls a ctypes, cffi or numba `cfunc` pointer with these arguments, from C.

    Arguments are integers, floats, pointers and buffers, checked now against the declared signature.
    The loop holds the GIL. Each call finishes before the next begins, so the result is its latency;
    with `overlap` the processor may run successive calls together, which gives throughput.
    """
    return Native(function, args, overlap)


class Native(Target):
    def __init__(self, function: object, args: tuple[object, ...], overlap: bool) -> None:
        signature = signature_of(function)
        name, declared = signature.name, signature.parameters
        if declared is not None and len(args) != len(declared):
            raise TypeError(f"{name} takes {len(declared)} arguments, not {len(args)}")
        if len(args) > _core.MAX_ARGUMENTS:
            raise TypeError(f"native() passes at most {_core.MAX_ARGUMENTS} arguments, not {len(args)}")
        if ctypes.sizeof(ctypes.c_void_p) != 8:
            raise InputError("native() needs a 64-bit Python")
        self._pinned: list[object] = [function]
        self._float_mask = 0
        words = []
        for index, value in enumerate(args):
            try:
                ctype = declared[index] if declared else infer_type(value)
                words.append(to_bits(value, ctype, self._pinned))
            except (TypeError, InputError, OverflowError) as error:
                raise type(error)(f"argument {index + 1} of {name}: {error}") from None
            self._float_mask |= (ctype.kind == "float") << index
        if self._float_mask and not _core.CALLS_PASS_FLOATS:
            raise TypeError("native() passes floating-point arguments on x86-64 and AArch64 only")
        self.name = (
            f"{name}({', '.join(repr(a) if isinstance(a, int | float) else type(a).__name__ for a in args)})"
        )
        self._signature = signature
        self._args = args
        self.made_from = function, args, overlap
        self._words = tuple(words)
        self._overlap = overlap

    def __repr__(self) -> str:
        return f"<native {self.name}>"

    def batch(self, calls: int, *, keep_value: bool = False) -> Call:
        return self._waited(self._loop(self._signature.address, calls))

    def empty_batch(self, calls: int) -> Call:
        return self._waited(self._loop(None, calls), empty=True)

    def first_batch(self) -> Call:
        return self._waited(Call(self._call_once, ()), keep_value=True)

    def watched(self) -> Watched:
        return Watched(
            {f"argument {number}": value for number, value in enumerate(self._args, 1)}, has_output=True
        )

    def _loop(self, address: int | None, calls: int) -> Call:
        return Call(_core.call_repeatedly, (address, self._words, self._float_mask, self._overlap, calls))

    def _call_once(self) -> object:
        returns = self._signature.returns
        bits = _core.call_once(
            self._signature.address, self._words, self._float_mask, returns.kind == "float"
        )
        return from_bits(bits, returns)
