"""Writes out a repository's files somewhere else, as the user's own working tree would have them."""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from truecycles.errors import InputError
from truecycles.gate.sides.git import entries_of, git

_SUBMODULE = "160000"
_LINE_ENDS = {"w/lf": b"\n", "w/crlf": b"\r\n"}


def export(root: Path, commit: str, destination: Path) -> list[str]:
    """Write out the commit's files, those of submodules that are checked out too. Returns their paths."""
    with _own_index(destination) as index:
        git(root, "read-tree", commit, index=index)
        entries = entries_of(git(root, "ls-files", "--stage", "-z", index=index))
        _write_out(root, index, destination, "--all")
        _match_line_ends(root, index, destination)
    files, trusts_modes = [], _setting(root, "core.fileMode", default=True)
    for entry in entries:
        facts, _, path = entry.partition("\t")
        mode, target, _ = facts.split()
        if mode != _SUBMODULE:
            files.append(path)
            if not trusts_modes and (root / path).is_file() and not (destination / path).is_symlink():
                shutil.copymode(root / path, destination / path)
        elif (root / path / ".git").exists():
            _check_submodule(root / path, target, commit)
            files += [f"{path}/{inner}" for inner in export(root / path, target, destination / path)]
    return files


def export_omitted(root: Path, destination: Path) -> list[str]:
    """Add to a copy of the working tree the files that a sparse checkout leaves out. Returns their paths."""
    entries = entries_of(git(root, "ls-files", "--stage", "-t", "-z"))
    own, files = [], list[str]()
    for entry in entries:
        facts, _, path = entry.partition("\t")
        if facts.split()[1] != _SUBMODULE:
            own += [path] * (facts.startswith("S") and _is_vacant(root, path))
        elif (root / path / ".git").exists() and not (root / path).is_symlink():
            files += [f"{path}/{inner}" for inner in export_omitted(root / path, destination / path)]
    if own:
        with _own_index(destination) as index:
            git(root, "update-index", "-z", "--index-info", index=index, given=(each[2:] for each in entries))
            _write_out(root, index, destination, "-z", "--stdin", given=own)
    return own + files


def _is_vacant(root: Path, path: str) -> bool:
    """Whether nothing is there, and no file or link has the place of one of its folders."""
    nearest = next(each for each in (Path(path), *Path(path).parents) if os.path.lexists(root / each))
    return nearest != Path(path) and (root / nearest).is_dir() and not (root / nearest).is_symlink()


@contextmanager
def _own_index(destination: Path) -> Iterator[Path]:
    destination.mkdir(parents=True, exist_ok=True)
    yield (index := destination / ".truecycles-index")
    index.unlink()


def _write_out(root: Path, index: Path, destination: Path, *choice: str, given: Iterable[str] = ()) -> None:
    with suppress(InputError):  # this is no partial clone
        git(root, "config", "--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$")
        # A diff fetches the missing files at once, where checkout-index would connect for each.
        nothing = git(root, "hash-object", "-t", "tree", "--stdin")
        git(root, "diff-index", "--cached", "--shortstat", nothing, index=index)
    git(root, f"--work-tree={destination}", "checkout-index", *choice, index=index, given=given)


def _match_line_ends(root: Path, index: Path, destination: Path) -> None:
    """Where git converts them, it takes either kind for the same file. Both sides must have the same."""
    converts = _setting(root, "core.autocrlf", default=False)
    working = _line_ends(root, root)
    for path, (stored, ends, rule) in _line_ends(root, destination, index).items():
        own_stored, wanted, own_rule = working.get(path, (stored, ends, rule))
        is_converted = stored == "i/lf" and (rule.startswith("attr/text") or (converts and rule == "attr/"))
        if is_converted and (own_stored, own_rule) == (stored, rule) and {ends, wanted} == _LINE_ENDS.keys():
            data = (destination / path).read_bytes()
            (destination / path).write_bytes(data.replace(_LINE_ENDS[ends], _LINE_ENDS[wanted]))


def _line_ends(root: Path, files: Path, index: Path | None = None) -> dict[str, list[str]]:
    """Each file's in the index and on disk, and its attributes. One with a filter may be huge."""
    options = (
        f"--git-dir={git(root, 'rev-parse', '--absolute-git-dir')}",
        "--work-tree=.",
        "--no-literal-pathspecs",
    )
    listing = git(files, *options, "ls-files", "--eol", "-z", ":(attr:!filter)", index=index)
    rows = (entry.partition("\t") for entry in entries_of(listing))
    return {path: facts.strip().split(maxsplit=2) for facts, _, path in rows}


def check_out(root: Path, paths: Sequence[str], destination: Path) -> None:
    """Write out these files as the index has them, through git's filters."""
    git(root, "checkout-index", "--force", f"--prefix={destination}{os.sep}", "-z", "--stdin", given=paths)


def _check_submodule(folder: Path, target: str, commit: str) -> None:
    try:
        git(folder, "cat-file", "-e", f"{target}^{{tree}}")
    except InputError:
        place = os.path.relpath(folder)
        raise InputError(
            f"the submodule {place} lacks commit {target[:12]}, which {commit[:12]} uses: run "
            f"`git -C {place} fetch origin {target}`, or check out with fetch-depth: 0"
        ) from None


def _setting(root: Path, name: str, *, default: bool) -> bool:
    """Any word that is not a way to say no, such as `input`, is true."""
    value = git(root, "config", "--default", str(default), "--get", name)
    return value.lower() not in ("false", "no", "off", "0")
