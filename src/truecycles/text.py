"""Keeps text from users, files and hardware inert."""


def printable(text: str, keep: str = "") -> str:
    """The text with control characters, except those in `keep`, written as escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


def short_name(name: str, length: int = 60) -> str:
    """On one line, with control characters escaped and, if long, its middle left out."""
    line = printable(
        "; ".join(part.strip() for part in name.splitlines() if part.strip()).replace(":; ", ": ")
    )
    return line if len(line) <= length else f"{line[: length * 2 // 3 - 3]}...{line[-(length // 3) :]}"
