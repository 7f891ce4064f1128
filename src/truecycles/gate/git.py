"""Reads a repository. Nothing here writes to its working tree, index, refs or stash."""

import os
import subprocess
from pathlib import Path

from truecycles.errors import InputError

_SUBMODULE = "160000"


def git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    """With `index`, git uses that file in place of the repository's own."""
    # A hook that runs the gate has set GIT_DIR and the like, which would mislead git in a submodule.
    environment = {key: value for key, value in os.environ.items() if key not in _REPOSITORY_VARIABLES}
    environment |= {"GIT_OPTIONAL_LOCKS": "0"} | ({"GIT_INDEX_FILE": str(index)} if index else {})
    settings = [
        "-c",
        "core.sparseCheckout=false",
        "-c",
        "core.splitIndex=false",
        "-c",
        "core.fsmonitor=false",
    ]
    command = ["git", *settings, "-C", str(folder), *arguments]
    done = subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    if done.returncode:
        raise InputError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


_REPOSITORY_VARIABLES = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX"}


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


def export(root: Path, commit: str, destination: Path) -> list[str]:
    """Write out the commit's files, those of submodules that are checked out too. Returns their paths."""
    destination.mkdir(exist_ok=True)
    index = destination / ".truecycles-index"
    git(root, "read-tree", commit, index=index)
    git(root, f"--work-tree={destination}", "checkout-index", "--all", index=index)
    entries = _entries(git(root, "ls-files", "--stage", "-z", index=index))
    index.unlink()
    files = []
    for entry in entries:
        facts, _, path = entry.partition("\t")
        mode, target, _ = facts.split()
        if mode != _SUBMODULE:
            files.append(path)
        elif (root / path / ".git").exists():
            files += [f"{path}/{inner}" for inner in export(root / path, target, destination / path)]
    return files


def working_files(root: Path) -> list[str]:
    """What `git add --all` would leave tracked, in submodules too."""
    files = []
    for path in dict.fromkeys(
        _entries(git(root, "ls-files", "--cached", "--others", "--exclude-standard", "-z"))
    ):
        if (root / path).is_symlink() or (root / path).is_file():
            files.append(path)
        elif (root / path / ".git").exists():
            files += [f"{path.rstrip('/')}/{inner}" for inner in working_files(root / path)]
    return files


def ignored_modules(root: Path) -> list[str]:
    """Python files that git ignores among tracked ones, such as a generated _version.py."""
    listing = git(root, "ls-files", "--others", "--ignored", "--exclude-standard", "--directory", "-z")
    return [path for path in _entries(listing) if path.endswith(".py")]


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


def _entries(listing: str) -> list[str]:
    return listing.split("\0")[:-1]
