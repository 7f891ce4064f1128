"""The gate never passes code that it did not run."""

import json
import os
import shutil
import subprocess

import pytest
from support.gating import COMPILE, add_extension, work


@pytest.fixture
def site(repository, monkeypatch):
    """Stands in for the environment's site-packages."""
    monkeypatch.setenv("PYTHONPATH", str(repository.root.parent / "site"), prepend=os.pathsep)
    return lambda path, text: repository.write(f"../site/{path}", text)


@pytest.mark.parametrize("checkout", ["built", "built, not ignored", "never built"])
def test_a_fallback_never_stands_in_for_a_changed_extension(repository, gate, checkout):
    add_extension(repository)
    if checkout != "never built":
        subprocess.run(COMPILE.format("src/library"), shell=True, check=True)
    if "not ignored" in checkout:
        repository.write(".gitignore", "")
    status, error = gate()
    assert (status, "_fast" in error, "--install" in error) == (2, True, True)
    status, findings = gate("HEAD", "--build", COMPILE.format("src/library"))
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(9.6, rel=1e-2))
    assert gate("HEAD", "--build", "true")[0] == 2


def test_a_fallback_is_named_where_no_compiled_code_changed(repository, gate):
    add_extension(repository)
    repository.commit()
    assert gate()[0] == 0
    assert gate.report["notes"] == ["Both sides ran without the compiled library._fast. See --install."]


def test_compiled_code_that_the_benchmarks_do_not_use_is_only_noted(repository, gate):
    repository.write("examples/embed.c", "int main(void) {}")
    assert (gate()[0], "examples/embed.c changed" in gate.report["notes"][0]) == (0, True)


@pytest.mark.parametrize("place", ["the working tree's", "beside the module, if there"])
def test_a_library_for_ctypes_is_each_sides_own(repository, gate, place):
    add_extension(repository)
    subprocess.run(COMPILE.format("src/library"), shell=True, check=True)
    (repository.root / "build").mkdir()
    (repository.root / "src/library/_fast.so").rename(repository.root / "build/fast.so")
    repository.write(".gitignore", "build/\n")
    path = repr(f"{repository.root}/build/fast.so") if "working" in place else "'build/fast.so'"
    loading = f"import ctypes, os\nif os.path.exists({path}): ctypes.CDLL({path})\n"
    repository.write("src/library/__init__.py", loading + work(100_000))
    repository.commit()
    repository.write("src/library/_fast.c", "changed")
    status, error = gate()
    assert (status, "build/fast.so" in error) == (2, True)


@pytest.mark.parametrize(
    ("source", "name", "file"),
    [
        ("lib", "library", "library.py"),
        ("lib", "company.library", "company/library/__init__.py"),
        ("one/two/three/python", "library", "library/__init__.py"),
    ],
)
def test_an_installed_copy_of_any_shape_is_refused(repository, gate, site, source, name, file):
    repository.git("rm", "-r", "src")
    repository.write(
        "tests/test_speed.py", f"import {name}\ndef test_work(benchmark): benchmark({name}.work)"
    )
    repository.write(f"{source}/{file}", work(100_000))
    repository.commit()
    repository.write(f"{source}/{file}", work(200_000))
    site(file, work(200_000))
    status, error = gate()
    assert (status, f"import {name} from" in error) == (2, True)
    assert gate("HEAD", "--path", source)[0] == 1


def test_a_copy_under_another_name_is_known_by_where_pip_took_it_from(repository, gate, site):
    repository.write("tests/test_speed.py", "import other\ndef test_work(benchmark): benchmark(other.work)")
    repository.write("src/library/__init__.py", work(200_000))
    site("other.py", work(200_000))
    site("other-1.dist-info/RECORD", "other.py,,\n")
    site("other-1.dist-info/direct_url.json", json.dumps({"url": repository.root.as_uri(), "dir_info": {}}))
    assert "import other from" in gate()[1]


def test_an_unrelated_module_of_the_same_name_is_no_copy(repository, gate, site):
    site("helper.py", "def assist(): ...")
    repository.write("scripts/helper.py", "def release(): ...")
    repository.write("tests/conftest.py", "import helper")
    assert gate()[0] == 0


ASKS_A_CHILD = """
import subprocess, sys

def test_work(benchmark):
    command = [sys.executable, %s, "-c", "import library; print(library.CYCLES)"]
    benchmark(machine.spend, int(subprocess.check_output(command).split()[-1]))
"""
FINDER = """
import importlib.util, sys

class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, %r) if name == "library" else None

sys.meta_path.append(Finder)
"""


@pytest.fixture
def used_by_a_child(repository):
    repository.git("rm", "-r", "src")
    repository.write("tests/test_speed.py", ASKS_A_CHILD % "'-u'")
    repository.write("lib/library.py", "CYCLES = 100_000")
    repository.commit()
    repository.write("lib/library.py", "CYCLES = 300_000")
    return repository.root / "lib"


@pytest.mark.parametrize("install", ["path", "finder", "pytest's path", "copy"])
def test_a_child_process_gets_its_sides_code_or_is_refused(repository, gate, site, used_by_a_child, install):
    if install == "path":
        site("sitecustomize.py", f"import sys; sys.path.append({str(used_by_a_child)!r})")
    elif install == "finder":
        site("sitecustomize.py", FINDER % str(used_by_a_child / "library.py"))
    else:
        site("library.py", "CYCLES = 300_000")
    if install == "pytest's path":
        repository.write("pytest.ini", "[pytest]\npythonpath = lib")
    status, found = gate()
    if install == "copy":
        assert (status, "import library from" in found) == (2, True)
    else:
        assert (status, found["test_work"]["ratio"]) == (1, pytest.approx(3, rel=1e-2))


def test_an_isolated_child_is_refused_if_it_would_find_one_copy(
    repository, gate, environment, used_by_a_child
):
    python, packages = environment("shared")
    shutil.copy(used_by_a_child / "library.py", packages)
    repository.write("tests/test_speed.py", ASKS_A_CHILD % "'-I'")
    status, error = gate("HEAD", "--python", python, "--base-python", python)
    assert (status, "starts Python with -I" in error) == (2, True)


def test_a_sitecustomize_may_print(repository, gate, site):
    site("sitecustomize.py", "print('{hello', flush=True)")
    assert gate()[0] == 0


def test_a_fault_of_the_gates_own_is_no_regression(repository, gate, monkeypatch):
    monkeypatch.setattr("truecycles.gate.run.discover", lambda *_: 1 / 0)
    status, error = gate()
    assert (status, "ZeroDivisionError" in error, list(repository.scratch.iterdir())) == (2, True, [])
