"""Whichever way a command ends, no child or temporary file is left."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

HANG = "open('started', 'w').write(str(os.getpid()) + ' '); time.sleep(600)"
IN_C = """#include <stdio.h>
#include <unistd.h>
#include "truecycles_bench.h"
TC_BENCH(b) { FILE *f = fopen("started", "w"); fprintf(f, "%d ", getpid()); fclose(f); TC_LOOP pause(); }
"""
BENCH = [
    "bench",
    "-s",
    "import os, sys, time; from truecycles._core import under_valgrind",
    "--budget",
    "0.01",
]
COMMANDS = {
    "processes": [*BENCH, "--processes", "2", HANG],
    "rivals": [*BENCH, "--processes", "2", "sum(range(99))", HANG],
    "memory": [
        *BENCH,
        "--memory",
        f"if 'memray' in sys.modules and traced(): {HANG}",
        "-s",
        "traced = lambda: os.environ['TMPDIR'] in open('/proc/self/maps').read()",
    ],
    "simulate": [*BENCH, "--simulate", f"if under_valgrind(): {HANG}"],
    "cc": ["cc", "k.c", "--timeout", "600"],
}


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("kind", "ending"),
    [*((kind, signal.SIGKILL) for kind in COMMANDS), ("processes", signal.SIGTERM), ("cc", signal.SIGTERM)],
)
def test_nothing_outlives_a_command_that_is_ended(kind, ending, tmp_path):
    if kind == "memory":
        pytest.importorskip("memray")
    if kind == "simulate" and not shutil.which("valgrind"):
        pytest.skip("needs Valgrind")
    if kind == "cc" and not (shutil.which("cc") and sys.platform == "linux"):
        pytest.skip("needs a C compiler and Linux")
    if "LD_PRELOAD" in os.environ and kind in ("memory", "simulate"):
        pytest.skip("neither tool runs beside a sanitizer")
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "k.c").write_text(IN_C)
    started, environment = tmp_path / "started", os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [sys.executable, "-m", "truecycles", *COMMANDS[kind]], cwd=tmp_path, env=environment
    ) as parent:
        try:
            assert eventually(
                lambda: parent.poll() or (started.exists() and started.read_text().endswith(" "))
            )
            worker = int(started.read_text())
        finally:
            parent.send_signal(ending)
    assert eventually(lambda: not is_running(worker) and not os.listdir(scratch))


OWNER = """
import os, sys, time
from truecycles.workers.scratch import Scratch
with Scratch() as scratch:
    (scratch.folder / "locked").mkdir()
    (scratch.folder / "locked/file").touch()
    (scratch.folder / "locked").chmod(0o500)
    worker = scratch.start([sys.executable, "-c", "import time; time.sleep(600)"])
    if not os.fork():
        sys.stdin.read()
        os._exit(0)
    print(worker.pid, scratch._janitor.pid, flush=True)
    time.sleep(600)
"""


def test_neither_a_fork_nor_a_signal_to_every_process_keeps_the_janitor_from_its_work(tmp_path):
    command, pipes = [sys.executable, "-c", OWNER], dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes) as owner:
        worker, janitor = map(int, owner.stdout.readline().split())
        os.kill(janitor, signal.SIGTERM)
        owner.terminate()
        try:
            assert eventually(lambda: not is_running(worker) and not os.listdir(tmp_path))
        finally:
            if is_running(worker):
                os.kill(worker, signal.SIGKILL)
