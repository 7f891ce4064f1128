"""Keeps text from users, files and hardware inert."""

import re
import sys


def printable(text: str, keep: str = "") -> str:
    """The text with control characters, except those in `keep`, written as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    """To standard error. A message that cannot be written must not cost the result."""
    try:  # noqa: SIM105 (importing contextlib is not cheap)
        sys.stderr.write(printable(message, keep="\n\t") + "\n")
    except (AttributeError, OSError, ValueError):
        pass


def short_name(name: str, length: int = 60) -> str:
    """On one line, with control characters escaped and, if long, its middle left out."""
    line = printable(
        "; ".join(part.strip() for part in name.splitlines() if part.strip()).replace(":; ", ": ")
    )
    if len(line) <= length:
        return line
    # Each end takes one character too many, and drops it with the word that it cuts.
    head = re.sub(r"[^\W_]{1,12}$|.$", "", line[: length * 2 // 3 - 2])
    tail = re.sub(r"^[^\W_]{1,12}|^.", "", line[-(length // 3) - 1 :])
    return f"{head}...{tail}"
