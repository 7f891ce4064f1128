"""Reads a repository. Nothing here writes to its working tree, index, refs or stash."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from truecycles.errors import InputError

_SETTINGS = (
    *("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false"),
    *(f"core.hooksPath={os.devnull}", "i18n.logOutputEncoding=UTF-8"),
)
_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_DEFAULT_REF_FORMAT": "files"}
"""`lend_history` writes its references as files, which every library for git can read."""
_REPOSITORY_VARIABLES = {
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
}
"""A hook that runs the gate has set these, which would mislead git in a submodule or a copy."""


def git(folder: Path, *arguments: str, index: Path | None = None, given: Iterable[str] = ()) -> str:
    """With `index`, git uses that file in place of the repository's own. `given` is its input, for -z."""
    environment = {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES}
    environment |= _VARIABLES | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = ["git", *(word for each in _SETTINGS for word in ("-c", each)), "-C", str(folder), *arguments]
    entries = os.fsencode("".join(f"{entry}\0" for entry in given))
    done = subprocess.run(command, env=environment, input=entries, capture_output=True, check=False)
    if done.returncode:
        name = next(word for word in arguments if not word.startswith("-"))
        raise InputError(f"git {name} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def find_root(folder: Path) -> Path:
    try:
        return Path(git(folder, "rev-parse", "--show-toplevel")).resolve()
    except InputError as error:
        raise InputError(f"the gate needs a git repository with a working tree; {error}") from None


def find_commit(root: Path, revision: str) -> str:
    try:
        found = git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        return git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{found}^{{commit}}")
    except InputError:
        message = f"there is no revision {revision!r} in this repository"
    if git(root, "rev-parse", "--is-shallow-repository") == "true":
        message += ", which is a shallow clone: run `git fetch --unshallow`, or check out with fetch-depth: 0"
    elif git(root, "for-each-ref", f"refs/remotes/origin/{revision}"):
        message += f"; there is origin/{revision}"
    raise InputError(message)


def lend_history(root: Path, commit: str, copy: Path) -> None:
    """Make a copy of the files a repository at that commit, with the tags, for builds that ask git."""
    own, common = copy / ".git", _common_folder(root)
    git(copy, "init", "--template=", f"--object-format={git(root, 'rev-parse', '--show-object-format')}")
    (own / "objects/info/alternates").write_bytes(os.fsencode(common / "objects") + b"\n")
    if (common / "shallow").exists():
        shutil.copy(common / "shallow", own)
    tags = git(root, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (own / "packed-refs").write_bytes(os.fsencode(tags and f"{tags}\n"))
    (own / "HEAD").write_text(f"{commit}\n")
    git(copy, "read-tree", commit)


def line_between(root: Path, good: str, bad: str) -> list[str]:
    """The commits from `good` to `bad`, along first parents where possible. Empty if there is no way."""
    rows = map(
        str.split, git(root, "rev-list", "--ancestry-path", "--parents", f"{good}..{bad}").splitlines()
    )
    parents = {commit: others for commit, *others in rows}
    line = [bad]
    while line[-1] in parents:
        line.append(next(parent for parent in parents[line[-1]] if parent in parents or parent == good))
    return line[::-1] if parents else []


def fork_point(root: Path, one: str, other: str) -> str | None:
    try:
        return git(root, "merge-base", one, other)
    except InputError:  # their histories are unrelated
        return None


def subjects(root: Path, commits: Iterable[str]) -> dict[str, str]:
    listing = git(root, "log", "--no-walk", "--no-show-signature", "-z", "--format=%H %s", *commits, "--")
    return dict(entry.partition(" ")[::2] for entry in entries_of(listing))


def working_files(root: Path) -> list[str]:
    """What `git add --all` would leave tracked, in submodules too, but not in linked working trees."""
    files = []
    for path in dict.fromkeys(
        entries_of(git(root, "ls-files", "--cached", "--others", "--exclude-standard", "-z"))
    ):
        if (root / path).is_symlink() or (root / path).is_file():
            files.append(path)
        elif (root / path / ".git").exists() and _common_folder(root / path) != _common_folder(root):
            files += [f"{path.rstrip('/')}/{inner}" for inner in working_files(root / path)]
    return files


def untracked(root: Path, *, ignored: bool, deep: bool = False) -> list[str]:
    """Without `deep`, a folder that is ignored as a whole is left out."""
    choice = ["--ignored", *([] if deep else ["--directory"])] if ignored else []
    return entries_of(git(root, "ls-files", "--others", "--exclude-standard", *choice, "-z"))


def commit_info(folder: Path) -> dict[str, object]:
    """HEAD, with pytest-benchmark's keys. Empty outside a repository."""
    try:
        commit, committed, authored = git(folder, "show", "-s", "--format=%H %cI %aI", "HEAD").split()[-3:]
        return {
            "id": commit,
            "time": committed,
            "author_time": authored,
            "dirty": bool(git(folder, "status", "--porcelain", "--untracked-files=no")),
            "project": find_root(folder).name,
            "branch": git(folder, "rev-parse", "--abbrev-ref", "HEAD"),
        }
    except (InputError, OSError):
        return {}


def _common_folder(root: Path) -> Path:
    return (root / git(root, "rev-parse", "--git-common-dir")).resolve()


def entries_of(listing: str) -> list[str]:
    return listing.split("\0")[:-1]
