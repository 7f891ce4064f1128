"""From a command as typed to a program's arguments."""

import re
import shlex
from typing import NamedTuple

from truecycles.errors import InputError

_LITERAL = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.S)
_NEEDS_SHELL = re.compile(r"[|&;<>]+|[`*\n]|\$[\w{(]+|(?<!\S)[~#]|^\w+=")
_PATTERN = re.compile(r"[?\[(]")


class Command(NamedTuple):
    text: str
    argv: list[str]
    role: str = "command"

    def __str__(self) -> str:
        return f"the {self.role} `{self.text}`"


def shell_if_needed(text: str) -> Command:
    """Elsewhere a shell's start would only blur the figure."""
    plain = not any(syntax.search(_LITERAL.sub("-", text.strip())) for syntax in (_NEEDS_SHELL, _PATTERN))
    return parse_command(text, None if plain else "/bin/sh")


def parse_command(text: str, shell: str | None = None, role: str = "command") -> Command:
    """Split as a shell would. Without one, whatever only a shell could do is refused, not passed on."""
    command = Command(text, [], role)
    if not text.strip():
        raise InputError(f"a {role} is empty")
    if "\0" in text:
        raise InputError(f"{command} holds a null character")
    if shell is not None:
        return command._replace(argv=[*parse_command(shell, role="shell").argv, "-c", text])
    try:
        argv = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{command} cannot be split into words: {str(error).lower()}") from None
    if syntax := _NEEDS_SHELL.search(_LITERAL.sub("-", text.strip())):
        raise InputError(
            f"{command} holds {syntax[0]!r}, which only a shell understands, and no shell is used unless "
            "asked: add --shell, or put it in quotes to pass it to the program as it is"
        )
    return command._replace(argv=argv)
