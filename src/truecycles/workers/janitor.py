"""A script that outlives the owner of a scratch folder, and then removes the folder and ends its processes.

It starts beside a measurement, so it imports next to nothing until there is work for it.
"""

import os
import sys
import time


def kill_group(leader: int) -> None:
    import contextlib
    import signal

    with contextlib.suppress(OSError):  # it has ended
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def note(running: set[int], number: int) -> None:
    """A process that has started or, if negative, ended."""
    (running.add if number > 0 else running.discard)(abs(number))


def sweep_up(folder: str, running: set[int]) -> None:
    import contextlib
    import shutil

    for leader in running:
        kill_group(leader)
    for pause in 0.01, 0.1, 1, 0:  # a dying process may still be writing
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.exists(folder):
            return
        for parent, names, _ in os.walk(folder):  # a build may have made some read-only
            for path in (os.path.join(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not os.path.islink(path):
                        os.chmod(path, 0o700)
        time.sleep(pause)


def _watch(folder: str) -> None:
    """Each line is a number to note, or 0 if the owner has swept up."""
    running: set[int] = set()
    for number in map(int, sys.stdin):
        if not number:
            return
        note(running, number)
    sweep_up(folder, running)


if __name__ == "__main__":
    _watch(sys.argv[1])
