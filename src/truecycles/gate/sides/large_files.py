"""Git LFS leaves a small pointer in place of a file that was not fetched. No benchmark may run on one."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.sides.checkouts import check_out

_MARK = b"version https://git-lfs.github.com/spec/"
_LONGEST_POINTER = 1024
REMEDY = "run `git lfs pull`, or check out with `lfs: true`"


def replace_pointers(origin: Path, root: Path, paths: Sequence[str], *, filtered: bool) -> list[str]:
    """In a copy, put the real file in place of each pointer where it can be had. Returns those that stay.

    `filtered` is whether git wrote the copy, and so has already tried.
    """
    pointers = [path for path in paths if _is_pointer(root / path)]
    for path in pointers:
        with contextlib.suppress(OSError), open(origin / path, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest().encode() in (root / path).read_bytes():
                shutil.copy(origin / path, root / path)
    if pointers and not filtered:
        with contextlib.suppress(InputError):  # some are untracked, or cannot be fetched
            check_out(origin, pointers, root)
    return [path for path in pointers if _is_pointer(root / path)]


def mark_unread(file: Path) -> None:
    """A file system that updates access times at all updates one that is older than the file."""
    with contextlib.suppress(OSError):
        os.utime(file, ns=(0, file.stat().st_mtime_ns))


def was_read(file: Path) -> bool:
    return file.exists() and file.stat().st_atime > 0 and _is_pointer(file)


def _is_pointer(file: Path) -> bool:
    if file.is_symlink() or not len(_MARK) < file.stat().st_size < _LONGEST_POINTER:
        return False
    return file.read_bytes().startswith(_MARK)
