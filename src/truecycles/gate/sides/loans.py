"""Gives an environment what a worker needs there, without writing to it."""

import importlib.metadata
import os
import re
from collections.abc import Sequence
from pathlib import Path

import truecycles
from truecycles.errors import InputError
from truecycles.gate.sides.environments import (
    PACKAGE,
    Environment,
    our_environment,
    requirement_name,
    with_requirements,
)
from truecycles.gate.sides.installers import Installer
from truecycles.workers.protocol import last_output

_NEEDED = ("archspec", "msgspec", "rich")


def equip(installer: Installer, environment: Environment, folder: Path, tools: Sequence[str]) -> None:
    """Fill a new folder with links to this truecycles, and to the tools that the environment lacks.

    One that borrows pytest also gets this environment's plugins.
    """
    if environment.is_ours and all(map(environment.has, tools)):
        return
    points = importlib.metadata.entry_points(group="pytest11")
    if not environment.is_ours:
        (record := folder / f"truecycles-{truecycles.__version__}.dist-info").mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: truecycles\nVersion: {truecycles.__version__}\n")
        own = "".join(f"{point.name} = {point.value}\n" for point in points.select(name="truecycles"))
        (record / "entry_points.txt").write_text(f"[pytest11]\n{own}")
        (folder / "truecycles").symlink_to(PACKAGE)
    borrows_pytest = "pytest" in tools and not environment.has("pytest")
    for name in tools if environment.is_ours else [*_NEEDED, *tools]:
        if not (environment.has(name) or _lend(name, environment, folder)):
            _lend(name, environment, folder, [_fetch(installer, name, environment)])
    if borrows_pytest:
        for name in {point.dist.name for point in points if point.dist} - {"truecycles"}:
            _lend(name, environment, folder)
    environment.loans += [str(folder)] * folder.exists()


def _lend(name: str, environment: Environment, folder: Path, path: list[str] | None = None) -> bool:
    """With its requirements, from that path or ours. What the environment has is never hidden."""

    def skips(line: str) -> bool:
        return bool(re.search(r"\bextra\s*==", line)) or environment.has(requirement_name(line))

    lacking = with_requirements([name], skips, path)
    if not (lacking and (path or all(_can_lend(each, environment) for each in lacking.values()))):
        return False
    folder.mkdir(exist_ok=True)
    for lent, each in lacking.items():
        environment.packages[lent] = each.version
        for top in {file.parts[0] for file in each.files or ()} - {"..", "__pycache__", "bin"}:
            if not os.path.lexists(folder / top):
                (folder / top).symlink_to(str(each.locate_file(top)))
    return True


def _fetch(installer: Installer, name: str, environment: Environment) -> str:
    """We lack it, or ours is compiled for another version of Python. Both sides get one copy."""
    home = installer.scratch.folder / f"{name}{environment.abi}.fetched"
    if not home.exists():
        pins = (f"{name}=={each.version}" for each in importlib.metadata.distributions(name=name))
        log, wanted = home.with_suffix(".log"), next(pins, name)
        if installer.install(environment, ["--target", str(home), wanted], log, home.parent):
            raise InputError(
                f"the gate needs {name} and could not fetch it, so install it for {environment.python}:\n"
                + last_output(log)
            )
    return str(home)


def _can_lend(distribution: importlib.metadata.Distribution, environment: Environment) -> bool:
    names = [file.name for file in distribution.files or () if file.parts[0] != ".."]
    compiled = [name for name in names if name.endswith(our_environment().abi)]
    editable = '"editable": true' in (distribution.read_text("direct_url.json") or "")
    return bool(names) and not editable and all(name.endswith(environment.abi) for name in compiled)
