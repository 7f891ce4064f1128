"""One wheel serves every interpreter, whichever one's headers built it. `.ci/package` crosses them."""

import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import truecycles as tc
from truecycles import _core

NATIVE = Path(tc.__file__).with_name("_native")
needs_source = pytest.mark.skipif(not NATIVE.is_dir(), reason="an installed copy has no C source")


def block(context):
    with context:
        pass


CALLS = {
    "region": lambda: block(tc.region("singletons")),
    "timer block": lambda: block(tc.Timer()),
    "timer reset": tc.Timer().reset,
    "timer stop": tc.Timer().stop,
    "calls": lambda: _core.call_repeatedly(None, (), 0, True, 1),
    "sample": lambda: _core.sample(int, (), 1, None, True, -1),
    "sysctl": lambda: _core.sysctl("none"),
    "gauge": lambda: _core.Gauge()._shut(),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_away_no_reference_to_a_singleton(name):
    singletons = (None, True, False, NotImplemented)
    before = [sys.getrefcount(singleton) for singleton in singletons]
    for _ in range(500):
        CALLS[name]()
    assert [sys.getrefcount(singleton) for singleton in singletons] == pytest.approx(before, abs=100)


@needs_source
@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_every_return_macro_takes_a_reference():
    folders = (NATIVE, tc.get_include(), sysconfig.get_path("include"))
    command = ["gcc", "-E", "-dM", *(f"-I{folder}" for folder in folders), NATIVE / "core.h"]
    macros = re.findall(r"#define Py_RETURN_\w+ (.*)", subprocess.check_output(command, text=True))
    assert len(macros) >= 4
    assert [macro for macro in macros if not re.fullmatch(r"return \w+\(.*\)", macro)] == []


@needs_source
def test_no_format_has_a_length():
    formats = r'(?:PyArg_Parse|Py_BuildValue|PyObject_Call)\w*\([^;]*?"[\w|$!&*(){}\[\]]*#'
    assert [path.name for path in NATIVE.iterdir() if re.search(formats, path.read_text())] == []
