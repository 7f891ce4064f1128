"""Reads a recording in any accepted format."""

import os
import re
import sys

from truecycles.cpu import darwin, linux, registers, wrapping
from truecycles.cpu.facts import Facts
from truecycles.errors import InputError

MAX_BYTES = 32 << 20
MAX_LINES = 1_000_000

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,32}[mK]")

_FORMATS = (
    "The accepted formats, as UTF-8 or ASCII text, are `cpuid -r` output (which `truecycles cpu --dump` "
    "writes), AIDA64's CPUID dump, libcpuid's raw dump, /proc/cpuinfo and macOS `sysctl` output."
)


def read(path: str | os.PathLike[str]) -> Facts:
    name = os.fspath(path)
    if name == "-":
        name, data = "standard input", sys.stdin.buffer.read(MAX_BYTES + 1) if sys.stdin else b""
    else:
        with open(name, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    try:
        if len(data) > MAX_BYTES:
            raise InputError(f"larger than the {MAX_BYTES >> 20} MiB limit for a recording. {_FORMATS}")
        return decode(data.decode("utf-8-sig", "replace"))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def decode(text: str) -> Facts:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise InputError(f"longer than the limit of {MAX_LINES:,} lines for a recording. {_FORMATS}")
    text = _COLOUR.sub("", text).replace("\0", "")  # as left by grep and by terminal logs
    if described := registers.decode(text):
        return described
    lines = wrapping.split_lines(text)
    blocks = linux.parse(wrapping.joined(lines))
    if blocks and darwin.recognises(blocks[0]):
        return darwin.decode(blocks[0])
    if linux.recognises(blocks):
        return linux.decode_recording(blocks, wrapping.may_go_on(text, lines))
    raise InputError(f"not a recording of a processor. {_FORMATS}")
