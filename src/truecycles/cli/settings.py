"""The gate's options from `[tool.truecycles]` in pyproject.toml, or from truecycles.toml."""

import argparse
import difflib
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from truecycles.errors import InputError

ARGUMENTS = "arguments"
"""The key for what follows `--`."""
_CHOOSING = ("run", "import", "google-benchmark", "tests", "k", ARGUMENTS)
_RELATIVE = ("build", "run", "google-benchmark", "path", "with", "markdown", "save", ARGUMENTS)


def apply_settings(
    parser: argparse.ArgumentParser,
    arguments: argparse.Namespace,
    words: Sequence[str],
    others: Collection[str],
) -> None:
    """Fill in what these words of the command line left unsaid. `others` are another command's keys."""
    if not (found := _find(Path.cwd())):
        return
    file, settings = found
    actions = {flag.lstrip("-"): action for action in parser._actions for flag in action.option_strings}
    actions = {key: action for key, action in actions.items() if action.dest != "help"}
    blank = argparse.Namespace(**dict.fromkeys(action.dest for action in actions.values()))
    typed = vars(parser.parse_args(words, blank))
    given = {key for key, action in actions.items() if typed[action.dest] is not None}
    given |= {ARGUMENTS} if arguments.pytest else set()
    if other := given & {*_CHOOSING} - {"k", "tests"}:  # other benchmarks than the file's
        given |= {*_CHOOSING} - ({"tests"} if other == {ARGUMENTS} else set())
    for written, value in settings.items():
        key = written.lower().replace("_", "-")
        if key not in (known := [*actions, ARGUMENTS, *others]):
            close = "".join(f"; there is {each}" for each in difflib.get_close_matches(key, known, 1))
            raise InputError(f"{file}: there is no setting {written}{close}")
        if key not in actions and key != ARGUMENTS:
            continue
        try:
            parsed = _words(value, many=True) if key == ARGUMENTS else _parsed(actions[key], value)
        except (argparse.ArgumentTypeError, ValueError) as error:
            raise InputError(f"{file}: {written}: {error}") from None
        if key not in given:
            if key in _RELATIVE and file.parent != Path.cwd():
                raise InputError(f"{file}: {written} is relative to that folder, so run truecycles there")
            setattr(arguments, "pytest" if key == ARGUMENTS else actions[key].dest, parsed)


def _find(here: Path) -> tuple[Path, dict[str, Any]] | None:
    """The nearest, up to the repository's root."""
    for folder in here, *here.parents:
        own, project = folder / "truecycles.toml", folder / "pyproject.toml"
        tables = {file: _table(file) for file in (own, project) if file.is_file()}
        if len(found := [(file, table) for file, table in tables.items() if table]) > 1:
            raise InputError(f"both {own} and {project} have settings for truecycles: keep one")
        if found or (folder / ".git").exists():
            return found[0] if found else None
    return None


def _table(file: Path) -> dict[str, Any]:
    is_own, data = file.name == "truecycles.toml", file.read_bytes()
    if not is_own and b"truecycles" not in data:  # a project's other settings are not ours to judge
        return {}
    try:
        whole = tomllib.loads(data.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not TOML: {error}") from None
    tools = whole.get("tool")
    table = tools.get("truecycles", {}) if isinstance(tools, dict) else whole if is_own else {}
    if not isinstance(table, dict):
        raise InputError(f"{file}: tool.truecycles must be a table")
    return table


def _parsed(action: argparse.Action, value: object) -> object:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError(f"it takes true or false, not {value!r}")
        return value
    many, convert = isinstance(action.default, list), action.type if callable(action.type) else str
    values = list(map(convert, _words(value, many=many)))
    if action.choices and values[0] not in action.choices:
        raise ValueError(f"it takes one of {', '.join(action.choices)}, not {value!r}")
    if not many:
        return values[0]
    return [each for own in values for each in (own if isinstance(own, list) else [own])]


def _words(value: object, *, many: bool) -> list[str]:
    values = value if many and isinstance(value, list) else [value]
    if any(type(each) not in (str, int, float) for each in values):
        raise ValueError(f"it takes {'a list of strings' if many else 'a string or a number'}, not {value!r}")
    return list(map(str, values))
