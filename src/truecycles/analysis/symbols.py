"""The native function that holds an address, from the symbol tables of the loaded ELF files."""

import ctypes
import os
import re
import struct
import sys
import sysconfig
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache

from truecycles import _core

_SYMBOL_TABLES = (2, 11)
_FUNCTION = 2
_NO_BITS = 8
_RUNTIME = re.compile(r"(libpython[\d.]+\w*|libc|libc-[\d.]+|ld-[\w.-]+|libpthread[\d.-]*|libffi[\w-]*)\.so")
_LARGEST_TABLE = 2**30


class Libraries:
    """Those of this process. The interpreter, its standard modules and the C library don't count."""

    def __init__(self) -> None:
        self._mappings: list[tuple[int, int, int, str | None]] = []
        self._tables = cache(SymbolTable)
        self._misses = 0

    def find(self, address: int) -> tuple[str, str | None] | None:
        """The library's path, and the function's name unless that was stripped."""
        if not (found := self._mapping(address)) and self._misses < 100:  # it may have been loaded since
            self._mappings, self._misses = _executable_mappings(), self._misses + 1
            found = self._mapping(address)
        start, _, offset, path = found or (0, 0, 0, None)
        return (path, self._tables(path).name_at(address - start + offset)) if path else None

    def _mapping(self, address: int) -> tuple[int, int, int, str | None] | None:
        return next((each for each in self._mappings if each[0] <= address < each[1]), None)


def _executable_mappings() -> list[tuple[int, int, int, str | None]]:
    own = {os.path.realpath(path) for path in (sys.executable, _core.__file__)}
    standard = os.path.basename(sysconfig.get_config_var("DESTSHARED") or "lib-dynload")
    mappings = []
    for start, end, offset, path in code_mappings("self"):
        folder = os.path.dirname(path)
        skipped = path in own or os.path.basename(folder) == standard or is_runtime(path)
        mappings.append((start, end, offset, path if folder and not skipped else None))
    return mappings


def code_mappings(process: int | str) -> Iterator[tuple[int, int, int, str]]:
    """The start and end of each, its offset in its file, and that file."""
    with suppress(OSError), open(f"/proc/{process}/maps", "rb") as lines:
        for span, permissions, offset, _, _, *rest in (line.split(None, 5) for line in lines):
            if b"x" in permissions:
                start, end = (int(edge, 16) for edge in span.split(b"-"))
                yield start, end, int(offset, 16), os.fsdecode(b"".join(rest).rstrip(b"\n"))


def is_runtime(path: str) -> bool:
    return bool(_RUNTIME.match(os.path.basename(path)))


class SymbolTable:
    def __init__(self, path: str) -> None:
        self._functions: list[tuple[int, int, int, bytes]] = []
        """The offset in the file, the size, and where among which names its own is."""
        self._sections: list[tuple[int, ...]] = []
        with (
            suppress(OSError, struct.error, LookupError, ValueError, OverflowError),
            open(path, "rb") as file,
        ):

            def read(offset: int, size: int) -> bytes:
                file.seek(offset)
                return file.read(min(size, _LARGEST_TABLE))

            magic, start, count = struct.unpack("<6s34xQ12xH", read(0, 62))
            if magic != b"\x7fELF\x02\x01":
                return
            self._sections = sections = list(struct.iter_unpack("<4xI8xQQQI20x", read(start, 64 * count)))
            for kind, _, offset, size, link in sections:
                if kind in _SYMBOL_TABLES:
                    names = read(*sections[link][2:4])
                    for name, info, home, value, length in struct.iter_unpack("<IBxHQQ", read(offset, size)):
                        if info & 15 == _FUNCTION and 0 < home < count and sections[home][0] != _NO_BITS:
                            self._functions.append(
                                (value - sections[home][1] + sections[home][2], length, name, names)
                            )
        self._functions.sort(key=lambda function: function[:2])

    def name_at(self, offset: int) -> str | None:
        found = self.function_at(offset)
        return _readable(found[1]) if found else None

    def function_at(self, offset: int) -> tuple[int, bytes] | None:
        """Its own offset, and the plainest of its symbols, such as `free` for `__libc_free`."""
        index = bisect_right(self._functions, offset, key=lambda function: function[0])
        if not index or offset >= sum(self._functions[index - 1][:2]):
            return None
        start = self._functions[index - 1][0]
        aliases = self._functions[bisect_left(self._functions, start, key=lambda f: f[0]) : index]
        symbols = (names[name : names.find(0, name)] for _, _, name, names in aliases)
        return start, min(symbols, key=lambda symbol: (symbol.startswith(b"_"), len(symbol)))

    def address_of(self, offset: int) -> int:
        """As the file's own tables have it."""
        homes = (
            address - start for _, address, start, size, _ in self._sections if start <= offset < start + size
        )
        return offset + next(homes, 0)

    def defines(self, symbol: bytes) -> bool:
        return any(names.startswith(symbol + b"\0", name) for _, _, name, names in self._functions)


@lru_cache(maxsize=4096)
def _readable(symbol: bytes) -> str:
    """Without the compiler's suffix for a copy or a part, such as .cold, and with C++'s names spelled out."""
    symbol = symbol.partition(b".")[0] or symbol
    if symbol.startswith(b"_Z"):
        with suppress(OSError, AttributeError):
            library = ctypes.CDLL("libstdc++.so.6", os.RTLD_NOLOAD)
            demangle = library["__cxa_demangle"]
            demangle.restype = ctypes.c_void_p
            if text := demangle(symbol, None, None, None):
                symbol = ctypes.string_at(text)
                ctypes.CDLL(None).free(ctypes.c_void_p(text))
    return symbol.decode(errors="backslashreplace")
