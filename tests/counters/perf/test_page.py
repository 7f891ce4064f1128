"""The arithmetic around RDPMC and Arm's registers, compiled with scripted readings in their place."""

import ctypes
import platform
import shutil
import subprocess
import sys
from ctypes import c_int64, c_uint16, c_uint32, c_uint64
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SOURCE = HERE.parents[2] / "src/truecycles"
CAN_READ, CAN_TIME, SHORT_TIMER = 1 << 2, 1 << 3, 1 << 5

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc") or not (SOURCE / "_native").is_dir(),
    reason="needs Linux, a C compiler and the C source",
)


class Page(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("version", "compat_version", "lock", "index")),
        ("offset", c_int64),
        *((name, c_uint64) for name in ("enabled", "running", "capabilities")),
        *((name, c_uint16) for name in ("width", "shift")),
        ("mult", c_uint32),
        *((name, c_uint64) for name in ("time_offset", "zero", "size", "time_cycles", "time_mask")),
    )


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("page") / "page.so"
    includes = [f"-I{SOURCE / folder}" for folder in ("_native", "include")]
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", *includes, HERE / "scripted_page.c", "-o", built], check=True
    )
    return ctypes.CDLL(str(built))


@pytest.fixture
def read(library):
    def read(page, pmc=0, ticks=0, during=None):
        hook = ctypes.CFUNCTYPE(None)(during) if during else None
        ctypes.c_void_p.in_dll(library, "during_read").value = ctypes.cast(hook, ctypes.c_void_p).value
        for name, value in ("scripted_pmc", pmc), ("scripted_ticks", ticks), ("reads", 0):
            c_uint64.in_dll(library, name).value = value
        out = (c_uint64 * 3)()
        return tuple(out) if library.read_page(ctypes.byref(page), out) else None

    return read


def page(**fields):
    return Page(**{"index": 3, "width": 48, "capabilities": CAN_READ | CAN_TIME} | fields)


@pytest.mark.parametrize("width", [32, 40, 48, 64])
def test_the_counter_is_sign_extended(read, library, width):
    assert read(page(width=width, offset=1000), pmc=2**width - 100)[2] == 900
    assert read(page(width=width, offset=1000), pmc=100)[2] == 1100
    assert c_uint32.in_dll(library, "counter_asked").value == 2


@pytest.mark.parametrize(
    "fields",
    [
        {"index": 0},
        {"capabilities": CAN_TIME},
        {"capabilities": CAN_READ},
        {"width": 0},
        {"index": (1 << 29) + 1 if platform.machine() == "x86_64" else 33},
    ],
)
def test_the_instruction_is_never_executed_without_the_kernels_leave(read, library, fields):
    assert read(page(**fields)) is None
    assert c_uint64.in_dll(library, "reads").value == 0


def test_a_page_rewritten_during_the_read_is_read_again(read):
    moved, descheduled = page(offset=1000), page()

    def move():
        moved.lock, moved.index, moved.offset = 2, 4, 5000

    def deschedule():
        descheduled.lock, descheduled.index = 2, 0

    assert read(moved, pmc=7, during=move)[2] == 5007
    assert read(descheduled, during=deschedule) is None


def test_stale_times_are_brought_up_to_date_without_overflow(read):
    ticks, mult, shift = 2**58 + 12345, 2**30 + 7, 31
    stale = page(enabled=100, running=40, mult=mult, shift=shift, time_offset=9 - (ticks * mult >> shift))
    assert read(stale, ticks=ticks)[:2] == (109, 49)


def test_a_short_timer_is_unwrapped(read):
    short = page(
        capabilities=CAN_READ | CAN_TIME | SHORT_TIMER, mult=1, time_cycles=2**32 - 5, time_mask=2**32 - 1
    )
    assert read(short, ticks=3)[0] == 2**32 + 3
