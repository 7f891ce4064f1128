"""Tells machine code by its first bytes."""

import os
from pathlib import Path

_MACHINE_CODE = b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"!<ar"


def is_machine_code(file: Path) -> bool:
    return _head(file).startswith(_MACHINE_CODE)


def is_script(file: Path) -> bool:
    return _head(file).startswith(b"#!")


def _head(file: Path) -> bytes:
    if not os.path.isfile(file):
        return b""
    with open(file, "rb") as opened:
        return opened.read(4)
