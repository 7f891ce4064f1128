"""The native function that holds an address, from the symbol tables of the loaded ELF files."""

import ctypes
import os
import re
import struct
import sys
import sysconfig
from bisect import bisect_right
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
        self._tables = cache(_SymbolTable)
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
    with suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for span, permissions, offset, _, _, *rest in (line.split(None, 5) for line in lines):
            if b"x" in permissions:
                path = os.fsdecode(b"".join(rest).rstrip(b"\n"))
                folder, name = os.path.split(path)
                skipped = path in own or os.path.basename(folder) == standard or _RUNTIME.match(name)
                start, end = (int(edge, 16) for edge in span.split(b"-"))
                mappings.append((start, end, int(offset, 16), path if folder and not skipped else None))
    return mappings


class _SymbolTable:
    def __init__(self, path: str) -> None:
        self._functions: list[tuple[int, int, int, bytes]] = []
        """The offset in the file, the size, and where among which names its own is."""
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
            sections = list(struct.iter_unpack("<4xI8xQQQI20x", read(start, 64 * count)))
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
        if not (index := bisect_right(self._functions, offset, key=lambda function: function[0])):
            return None
        start, size, name, names = self._functions[index - 1]
        return _readable(names[name : names.find(0, name)]) if offset < start + size else None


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
