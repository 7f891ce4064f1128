"""A side is a revision in an environment."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.gating import BACKEND, COMPILE, PYPROJECT, add_extension, snapshot, work
from support.waiting import is_running, wait_until


def test_any_two_revisions_whatever_the_working_tree_holds(repository, gate):
    repository.write("src/library/__init__.py", work(150_000))
    repository.commit()
    repository.write("tests/test_speed.py", "no Python at all")
    status, findings = gate("HEAD~", "HEAD")
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(1.5, rel=1e-2))
    assert gate.report["candidate_commit"] == repository.git("rev-parse", "HEAD").strip()
    status, findings = gate("HEAD", "HEAD~")
    assert (status, findings["test_work"]["improved"]) == (0, True)


@pytest.mark.usefixtures("uv")
def test_install_builds_a_flat_compiled_project_and_keeps_its_wheels(
    installable, gate, monkeypatch, tmp_path
):
    installable.git("mv", "src/library", "library")
    logged = f"open({str(tmp_path / 'builds')!r}, 'a').write('.')\n    package, needs ="
    installable.write("backend.py", BACKEND.replace("package, needs =", logged))
    installable.write("tests/conftest.py", "from library.version import VERSION\nassert VERSION == 'v7'")
    add_extension(installable, "library")
    installable.git("tag", "-a", "v7", "-m", "Release")
    before = snapshot(installable.root)
    for builds, flags in (2, ""), (2, ""), (4, "-O1"):
        monkeypatch.setenv("CFLAGS", flags)
        status, findings = gate("HEAD", "--install")
        assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(9.6, rel=1e-2))
        assert (tmp_path / "builds").read_text() == "." * builds
    assert (snapshot(installable.root), list(installable.scratch.iterdir())) == (before, [])


def test_each_side_has_its_own_dependencies_and_the_tests_requirements(installable, gate, publish):
    for version in 1, 2:
        publish("engine", version, work(version * 100_000))
    for name in "plain", "listed", "extra":
        publish(name, 1, "")
    installable.write("src/library/__init__.py", "from engine import work")
    installable.write("tests/conftest.py", "import plain, listed, extra")
    needs = "Requires-Dist: engine==%d\nRequires-Dist: extra; extra == 'test'\n"
    installable.write("needs.txt", needs % 1)
    installable.commit()
    installable.write("needs.txt", needs % 2)
    installable.write("tests.txt", "listed")
    status, findings = gate(
        "HEAD", "--install", "--with", "plain", "--with", "tests.txt", "--with", ".[test]"
    )
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=1e-2))


@pytest.mark.real_start
def test_each_side_may_have_its_own_interpreter(repository, gate, environment):
    repository.write("src/library/__init__.py", "from engine import work")
    repository.commit()
    (old, old_site), (new, new_site) = environment("one"), environment("two")
    (old_site / "engine.py").write_text(work(100_000))
    (new_site / "engine.py").write_text(work(200_000))
    status, findings = gate("HEAD", "--base-python", old, "--python", new)
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(2, rel=1e-2))
    assert {path.name for path in new_site.iterdir()} <= {"engine.py", "__pycache__"}


def test_a_side_that_cannot_be_made_gives_a_message_and_leaves_nothing(
    repository, gate, monkeypatch, tmp_path
):
    def refused(*arguments):
        status, error = gate("HEAD", *arguments)
        assert (status, list(repository.scratch.iterdir())) == (2, [])
        return error

    assert "no interpreter python9" in refused("--python", "python9")
    assert "does not run as CPython" in refused("--base-python", "true")
    assert "--with needs --install" in refused("--with", "numpy")
    assert "no pyproject.toml" in refused("--install")
    assert "install ended with status 1 at HEAD" in refused("--install", "--with", "./nowhere")
    repository.write("pyproject.toml", PYPROJECT)
    repository.write("backend.py", "raise SystemExit('no compiler')")
    repository.commit()
    assert "no compiler" in refused("--install")
    assert not (tmp_path / "cache/truecycles").exists()

    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("shutil.copy", full)
    assert os.strerror(errno.ENOSPC) in refused()


def test_an_interrupt_ends_a_build(installable, tmp_path):
    marker = tmp_path / "pid"
    installable.write(
        "backend.py", f"import os, time\nos.symlink(str(os.getpid()), {str(marker)!r})\ntime.sleep(600)"
    )
    code = "import signal, sys; from truecycles.cli import main; "
    code += "signal.signal(signal.SIGINT, signal.default_int_handler); sys.exit(main(sys.argv[1:]))"
    installable.commit()
    with subprocess.Popen([sys.executable, "-c", code, "gate", "HEAD", "--install"]) as process:
        wait_until(marker.is_symlink)
        process.send_signal(signal.SIGINT)
    assert (process.returncode, list(installable.scratch.iterdir())) == (130, [])
    wait_until(lambda: not is_running(int(os.readlink(marker))))


def test_a_submodule_that_a_shallow_clone_lacks_is_named(repository, gate, monkeypatch, tmp_path):
    inner, allow = tmp_path / "inner", ("-c", "protocol.file.allow=always")
    repository.write("../inner/file", "")
    monkeypatch.chdir(inner)
    repository.commit()
    monkeypatch.chdir(repository.root)
    repository.git(*allow, "submodule", "add", inner.as_uri(), "vendor/inner")
    repository.commit()
    for _ in range(3):
        repository.git("-C", str(inner), "commit", "--allow-empty", "-m", "Change")
    repository.git("-C", "vendor/inner", *allow, "pull")
    repository.commit()
    repository.git("clone", "--depth=2", repository.root.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    repository.git(*allow, "submodule", "update", "--init", "--depth=2")
    status, error = gate("HEAD^")
    assert (status, "the submodule vendor/inner lacks" in error) == (2, True)
    repository.git(*allow, *error.split("`")[1].split()[1:])
    assert gate("HEAD^")[0] == 0


def test_looking_for_pip_leaves_setuptools_importable():
    pytest.importorskip("setuptools")
    code = "from truecycles.gate.sides.installers import has_pip; has_pip(); import setuptools"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.usefixtures("uv")
@pytest.mark.parametrize("making", [["--install"], ["--build", COMPILE.format("src/library")]])
def test_each_pair_loads_a_new_copy_of_a_sides_library(installable, gate, tmp_path, making):
    add_extension(installable)
    outside, log = tmp_path / "outside.so", tmp_path / "copies"
    subprocess.run(COMPILE.format("src/library"), shell=True, check=True)
    shutil.move(installable.root / "src/library/_fast.so", outside)
    installable.write(
        "tests/test_speed.py",
        f"""
import ctypes, os, library
from library import _fast

def test_work(benchmark):
    ctypes.CDLL({str(outside)!r})
    with open({str(log)!r}, "a") as log:
        print(_fast.__file__, os.stat(_fast.__file__).st_ctime_ns, file=log)
    benchmark(library.work)
""",
    )
    untouched = outside.stat().st_ctime_ns
    status, findings = gate("HEAD", *making)
    assert (status, findings["test_work"]["ratio"]) == (1, pytest.approx(9.6, rel=1e-2))
    assert len(set(log.read_text().splitlines())) >= 2 * findings["test_work"]["pairs"] >= 4
    assert outside.stat().st_ctime_ns == untouched
