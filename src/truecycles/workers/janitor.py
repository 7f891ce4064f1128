"""A script that outlives the owner of a scratch folder, and then removes the folder and ends its processes.

It starts beside a measurement, so it imports little, and only from the standard library.
"""

import contextlib
import itertools
import os
import shutil
import signal
import sys
import time


def kill_group(leader: int) -> None:
    with contextlib.suppress(OSError):  # it has ended
        if sys.platform == "win32":
            os.kill(leader, signal.SIGTERM)
        else:
            os.killpg(leader, signal.SIGKILL)


def _sweep_up(folder: str) -> None:
    """Each line is a process that has started or, if negative, ended. 0 or no line is the end."""
    running: set[int] = set()
    for number in itertools.takewhile(bool, map(int, sys.stdin)):
        (running.add if number > 0 else running.discard)(abs(number))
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


if __name__ == "__main__":
    _sweep_up(sys.argv[1])
