"""The saved format: one JSON object with a format name, a version and a record."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from truecycles.errors import InputError
from truecycles.results.findings import GateRecord
from truecycles.results.hardware import hardware_of
from truecycles.results.labels import MAX_DEPTH, plain, too_deep
from truecycles.results.records import Race, Record, Result, Suite, results_of

FORMAT = "truecycles"
VERSION = 1
MAX_BYTES = 256 * 2**20


class _Header(msgspec.Struct):
    format: object = None
    version: object = None


class _File(msgspec.Struct):
    format: str
    version: int
    record: Record | GateRecord


class _Fields(msgspec.Struct):
    record: dict[str, msgspec.Raw]


class _RaceFile(msgspec.Struct):
    record: Race


def encode(record: Record) -> bytes:
    file = _File(FORMAT, VERSION, _with_plain_labels(record))
    try:
        return msgspec.json.encode(file, enc_hook=repr) + b"\n"
    except UnicodeEncodeError:  # a name holds a lone surrogate
        return msgspec.json.encode(plain(msgspec.to_builtins(file, enc_hook=repr))) + b"\n"


def _with_plain_labels(record: Any) -> Any:
    if isinstance(record, Result):
        return replace(record, extra=plain(record.extra), parts=list(map(_with_plain_labels, record.parts)))
    field = "records" if isinstance(record, Suite) else "results"
    return replace(record, **{field: list(map(_with_plain_labels, getattr(record, field)))})


def decode(data: bytes, name: str) -> Record:
    """The record in a saved file's bytes. `name` stands for the file in messages."""
    try:
        text = data.decode(json.detect_encoding(data))
        _check_header(text, name)
        record = msgspec.json.decode(text, type=_File).record
        if type(record) is Suite and "standings" in msgspec.json.decode(text, type=_Fields).record:
            record = msgspec.json.decode(text, type=_RaceFile).record
        for result in results_of(record):
            _check_result(result)
    except UnicodeError:
        raise InputError(f"{name} is not a truecycles result: it is not UTF-8 text") from None
    except RecursionError:
        raise InputError(f"{name} is not a truecycles result: it is nested too deeply") from None
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is damaged: {error}") from None
    except msgspec.DecodeError as error:
        raise InputError(f"{name} is cut short, or is not a truecycles result: {error}") from None
    return record


def _check_header(text: str, name: str) -> None:
    if not text or text.isspace():
        raise InputError(f"{name} is empty")
    try:
        header = msgspec.json.decode(text, type=_Header)
    except msgspec.ValidationError:
        header = _Header()
    if header.format != FORMAT:
        raise InputError(f"{name} is not a truecycles result: `--save` and `.save()` write those")
    if type(header.version) is not int or header.version < 1:
        raise InputError(f"{name} is damaged: `version` must be an integer from 1, with no point or quotes")
    if header.version > VERSION:
        raise InputError(
            f"{name} has format version {header.version}; upgrade truecycles, which reads up to {VERSION}"
        )


def _check_result(result: Result) -> None:
    """What the records' types cannot say, and reports rely on."""
    for each in result, *result.parts:
        if each.parts and each is not result:
            raise msgspec.ValidationError("a process's result has `parts` of its own")
        if any(map(too_deep, (each.extra, each.test and asdict(each.test), each.machine.processor))):
            raise msgspec.ValidationError(
                f"`extra`, `test` or `processor` is nested more than {MAX_DEPTH} deep"
            )
        try:
            hardware_of(each.machine)
        except msgspec.ValidationError as error:
            raise msgspec.ValidationError(f"{error} of `machine.processor`") from None


def load(path: str | os.PathLike[str]) -> Record:
    """Read what `save` wrote. Raises InputError, naming the cause, for any other file."""
    return decode(read(path), str(path))


def read(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe
        data = b"" if size > MAX_BYTES else file.read(size or MAX_BYTES + 1)
    if max(size, len(data)) > MAX_BYTES:
        raise InputError(f"{path} is too large: the limit for a result is {MAX_BYTES // 2**20} MiB")
    return data


def save(record: Record, path: str | os.PathLike[str]) -> None:
    data = encode(record)
    if len(data) > MAX_BYTES:
        raise InputError(f"this result is past the {MAX_BYTES // 2**20} MiB limit of a saved file")
    # A file that won't load must not replace one that does. Loaded whole, a gate's takes six times its size.
    if isinstance(record, GateRecord) and len(record.records) > 1:
        for piece in *record.records, replace(record, records=record.records[:1]):
            decode(encode(piece), "the record to save")
    else:
        decode(data, "the record to save")
    write_atomically(path, data)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "truecycles").absolute()


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file with `data`, or leave it as it was."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or pipe must not be replaced
        append(path, data)
        return
    final = Path(os.path.realpath(path))
    draft = final.with_name(f".truecycles-{os.urandom(6).hex()}.tmp")
    try:
        with _naming(path):
            if final.exists() and not os.access(final, os.W_OK):  # renaming over it would succeed
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            with open(draft, "xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if final.exists():
                draft.chmod(final.stat().st_mode)
            draft.replace(final)
    finally:
        if os.path.exists(draft):
            draft.unlink()


def append(path: str | os.PathLike[str], data: bytes) -> None:
    with _naming(path), open(path, "ab") as file:
        file.write(data)


@contextmanager
def _naming(path: str | os.PathLike[str]) -> Iterator[None]:
    """The error of a write names no file, and that of a draft names the wrong one."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
