"""Shows an error in users' code as if nothing of ours had been around it."""

import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType, TracebackType

import truecycles
from truecycles.errors import InputError
from truecycles.targets.python import LOOP_FILENAME

_USER_FILES = ("<statement", "<setup>", "<fresh>", "<wait>")
_OUR_FOLDER = str(Path(truecycles.__file__).parent)


def failure_text(error: BaseException) -> str:
    """What a worker tells its parent of an error."""
    own = str(error) if isinstance(error, InputError) else "".join(traceback.format_exception(error))
    return user_traceback(error) or own


def user_traceback(error: BaseException) -> str | None:
    """The traceback from the first frame of a statement, setup, fresh or wait. None if it has none."""
    report = traceback.TracebackException.from_exception(error)
    first = next((i for i, frame in enumerate(report.stack) if frame.filename.startswith(_USER_FILES)), None)
    unparsed = isinstance(error, SyntaxError) and (error.filename or "").startswith(_USER_FILES)
    if isinstance(error, KeyboardInterrupt) or (first is None and not unparsed):
        return None
    frames = [] if first is None else report.stack[first:]
    report.stack[:] = [frame for frame in frames if not frame.filename.startswith(_OUR_FOLDER)]
    return "".join(report.format())


def from_user_frames(trace: TracebackType | None) -> TracebackType | None:
    """The traceback without our frames, or all of it if the error is our own."""
    kept = None
    for frame, line, offset in reversed(list(_entries(trace))):
        if not frame.f_code.co_filename.startswith((_OUR_FOLDER, LOOP_FILENAME)):
            kept = TracebackType(kept, frame, offset, line)
    return kept or trace


def _entries(trace: TracebackType | None) -> Iterator[tuple[FrameType, int, int]]:
    while trace:
        yield trace.tb_frame, trace.tb_lineno or 0, trace.tb_lasti
        trace = trace.tb_next
