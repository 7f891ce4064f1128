"""However git is set up, an unchanged project gives two equal sides, and a build can ask for its version."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from truecycles.gate.sides import git
from truecycles.gate.sides.trees import Tree

VERSION = shutil.which("git") and subprocess.check_output(["git", "--version"], text=True)
pytestmark = pytest.mark.skipif(not VERSION or os.name != "posix", reason="needs git and a POSIX shell")

FILES = {"lib/code.py": "x = 1\ny = 2\n", "far/data.txt": "a\nb\n", "far/run.sh": "#!/bin/sh\ntrue\n"}
ALL = {*FILES, "far/link", "conftest.py", "pytest.ini"}


def needs(*version):
    if tuple(map(int, re.findall(r"\d+", VERSION)[:2])) < version:
        pytest.skip(f"needs git {'.'.join(map(str, version))}")


@pytest.fixture
def configure(project, tmp_path, monkeypatch):
    """Sets options as a user does for all repositories, in a file of the test's own."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    needs(2, 32)

    def configure(*settings):
        for setting in settings:
            project.git("config", "--file", str(tmp_path / "config"), *setting.split("=", 1))

    return configure


def fill(project):
    """Two commits, of which the first has a tag."""
    for path, text in FILES.items():
        project.write(path, text)
    (project.root / "far/run.sh").chmod(0o755)
    (project.root / "far/link").symlink_to("data.txt")
    project.commit()
    project.git("tag", "-am", "First", "v1")
    project.git("commit", "--allow-empty", "-qm", "Café")


def sides(origin, tmp_path, revision="HEAD"):
    commit = git.find_commit(origin, revision)
    return Tree(origin, commit, tmp_path / "old", "old"), Tree(origin, None, tmp_path / "new", "new")


def check_equal(origin, tmp_path):
    old, new = sides(origin, tmp_path)
    assert old.files == new.files
    assert old.files.keys() >= ALL
    for tree in old, new:
        assert os.access(tree.root / "far/run.sh", os.X_OK)
        assert (tree.root / "far/link").resolve() == tree.root / "far/data.txt"
        git.lend_history(origin, old.commit, tree.root)
        assert git.git(tree.root, "describe") == git.git(origin, "describe")
    assert git.subjects(origin, [old.commit]) == {old.commit: "Café"}


@pytest.mark.parametrize(
    ("settings", "version"),
    [
        ("init.defaultRefFormat=reftable", (2, 47)),
        ("init.defaultObjectFormat=sha256", (2, 47)),
        ("core.autocrlf=true", ()),
        ("feature.manyFiles=true", ()),
        ("core.splitIndex=true core.ignoreStat=true submodule.recurse=true", ()),
        ("color.ui=always log.showSignature=true i18n.logOutputEncoding=ISO-8859-1", ()),
    ],
)
def test_settings(settings, version, project, configure, tmp_path):
    needs(*version)
    configure(*settings.split())
    fill(project)
    check_equal(project.root, tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "version"),
    [("GIT_DEFAULT_REF_FORMAT", "reftable", (2, 45)), ("GIT_DEFAULT_HASH", "sha256", (2, 29))],
)
def test_variables(name, value, version, project, tmp_path, monkeypatch):
    needs(*version)
    monkeypatch.setenv(name, value)
    fill(project)
    check_equal(project.root, tmp_path)


@pytest.mark.parametrize(
    "options", [["lib"], ["--sparse-index", "lib"], ["--no-cone", "/*", "!/far/"]], ids=lambda words: words[0]
)
def test_a_sparse_checkout_has_not_lost_what_it_leaves_out(options, project, tmp_path):
    needs(2, 35)
    fill(project)
    project.git("sparse-checkout", "set", *options)
    index = (project.root / ".git/index").read_bytes()
    check_equal(project.root, tmp_path)
    assert not (project.root / "far").exists()
    assert (project.root / ".git/index").read_bytes() == index


def test_a_sparse_checkout_keeps_what_is_staged_edited_or_deleted(project, tmp_path):
    needs(2, 35)
    fill(project)
    project.write("far/data.txt", "staged\n")
    project.commit()
    project.git("sparse-checkout", "set", "lib")
    project.git("reset", "--soft", "HEAD^")
    project.write("far/run.sh", "edited\n")
    (project.root / "lib/code.py").unlink()
    _, new = sides(project.root, tmp_path)
    assert new.files.keys() == ALL - {"lib/code.py"}
    assert [(new.root / "far" / name).read_text() for name in ("data.txt", "run.sh")] == [
        "staged\n",
        "edited\n",
    ]


def test_the_gate_measures_what_a_sparse_checkout_leaves_out(repository, gate):
    needs(2, 35)
    repository.write("far/test_far.py", "import library\ndef test_far(benchmark): benchmark(library.work)")
    repository.commit()
    repository.git("sparse-checkout", "set", "src", "tests")
    status, findings = gate()
    assert (status, {name: each["verdict"] for name, each in findings.items()}) == (
        0,
        {"test_work": "pass", "test_far": "pass"},
    )


@pytest.mark.parametrize("omitted", ["blob:none", "tree:0"])
def test_a_partial_clone_fetches_its_files_at_once(omitted, project, tmp_path, monkeypatch):
    needs(2, 35)
    for number in range(20):
        project.write(f"far/{number}.txt", str(number))
    fill(project)
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "--sparse", f"--filter={omitted}", project.root.as_uri(), str(tmp_path / "clone"))
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    check_equal(tmp_path / "clone", tmp_path)
    assert len(list(tmp_path.glob("clone/.git/objects/pack/*.pack"))) < 8


@pytest.mark.parametrize("inside", [False, True])
def test_a_linked_working_tree_is_a_project_and_no_part_of_another(inside, project, tmp_path):
    fill(project)
    project.git("worktree", "add", "trees/other")
    check_equal(project.root / "trees/other" if inside else project.root, tmp_path)


@pytest.mark.parametrize(("setting", "end"), [("true", "\n"), ("true", "\r\n"), ("input", "\r\n")])
def test_a_revision_gets_the_working_trees_line_ends(setting, end, project, configure, tmp_path):
    configure(f"core.autocrlf={setting}")
    file = project.root / "input.txt"
    file.write_text("a\nb\n", newline=end)
    project.commit()
    file.write_text("a\nc\n", newline=end)
    old, _ = sides(project.root, tmp_path)
    assert (old.root / "input.txt").read_bytes() == f"a{end}b{end}".encode()


@pytest.mark.parametrize("committed", [False, True])
def test_a_real_change_of_line_ends_stays(committed, project, tmp_path):
    project.write("input.txt", "a\n")
    project.commit()
    (project.root / "input.txt").write_bytes(b"a\r\n")
    if committed:
        project.commit()
    old, _ = sides(project.root, tmp_path, "HEAD^" if committed else "HEAD")
    assert (old.root / "input.txt").read_bytes() == b"a\n"


def test_where_git_ignores_modes_a_revision_gets_the_working_trees(project, tmp_path):
    project.git("init", "-q")
    project.git("config", "core.fileMode", "false")
    fill(project)
    old, _ = sides(project.root, tmp_path)
    assert os.access(old.root / "far/run.sh", os.X_OK)
    assert not os.access(old.root / "far/data.txt", os.X_OK)


def test_no_hook_runs(project, configure, tmp_path):
    fill(project)
    (hooks := tmp_path / "hooks").mkdir()
    for name in "post-index-change", "reference-transaction", "post-checkout":
        (hooks / name).write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran'\nexit 1\n")
        (hooks / name).chmod(0o755)
    configure(f"core.hooksPath={hooks}")
    check_equal(project.root, tmp_path)
    assert not Path(tmp_path, "ran").exists()
