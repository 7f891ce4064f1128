"""The chains that MSVC gets, built by gcc."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import truecycles as tc

PACKAGE = Path(tc.__file__).parent
CHECK = """
import truecycles as tc
from truecycles import _core

assert not _core.kernels()
result = tc.bench("sum(range(100))", budget=0.05)
assert result.seconds.median > 0
assert result.shared_core is None
"""


@pytest.mark.skipif(not (PACKAGE / "_native").is_dir(), reason="an installed copy has no C source")
@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc on Linux")
def test_whether_the_core_is_shared_is_unknown(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "truecycles", ignore=shutil.ignore_patterns("*.so"))
    options = ["-O2", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-DTC_NO_ASSEMBLY"]
    options += [f"-I{copy / 'include'}", f"-I{sysconfig.get_path('include')}", "-o", copy / "_core.so"]
    subprocess.run(["gcc", *options, *copy.glob("_native/*.c")], check=True)
    subprocess.run([sys.executable, "-c", CHECK], env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True)
