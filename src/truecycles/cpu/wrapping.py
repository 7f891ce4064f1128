"""Rejoins the `name: value` lines that a terminal, an editor or a mail program wrapped."""

import re
from itertools import pairwise

from truecycles.cpu import names

_NARROWEST = 20
_LONGEST_NAME = 30
_SURE = 4
"""So many lines of one width are no coincidence."""
_CONTINUATION = re.compile(r"[\w \t,.@()\[\]+/-]+")  # no colon, and no prompt


def split_lines(text: str) -> list[list[str]]:
    """Each line, as the pieces that it was wrapped into."""
    lines: list[list[str]] = []
    for piece in text.split("\n"):
        continues = lines and ":" in lines[-1][0] and len(lines[-1][-1].expandtabs()) >= _NARROWEST
        if continues and piece.strip() and _CONTINUATION.fullmatch(piece):
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def may_go_on(text: str, lines: list[list[str]]) -> bool:
    """Whether the last line may be only a part of one."""
    *_, last = (pieces for pieces in lines if pieces[0].strip())
    words = last[0].lower().split()
    # A whole name well past AVX-512's is more likely the end of a list that lost only its newline.
    looks_whole = text.endswith("\n") or ("xsaveopt" in words and names.is_known(words[-1]))
    return len(last) > 1 or not looks_whole


def joined(lines: list[list[str]]) -> str:
    """The text. A terminal breaks a line at its last column, even inside a word; an editor, between words."""
    broken = [piece for pieces in lines for piece in pieces[:-1]]
    full = _full_width(broken, tab=1) or _full_width(broken, tab=8)
    seams = [(a.split()[-1], b.split()[0]) for pieces in lines for a, b in pairwise(pieces)]
    sure = len(full) >= _SURE or any(names.is_known(left + right) for left, right in seams)
    parts = []
    for pieces in lines:
        for piece, following in pairwise(pieces):
            inside_word = _splits_word(piece, following, piece in full, sure)
            parts.append(piece.strip() + ("" if inside_word else " "))
        parts.append(pieces[-1].strip() + "\n")
    return "".join(parts)


def _full_width(pieces: list[str], tab: int) -> set[str]:
    """Those that reach the last column, if all do but for a space that was trimmed at either end."""
    widths = {piece: len(piece.expandtabs(tab)) for piece in pieces}
    last = max(widths.values(), default=0)
    if len(widths) < 2 or min(widths.values()) < last - 2:
        return set()
    return {piece for piece, width in widths.items() if width == last}


def _splits_word(piece: str, following: str, full: bool, sure: bool) -> bool:
    """The names of features decide where they can, and otherwise the shape of the text."""
    left, right = piece.lower().split()[-1], following.lower().split()[0]
    if names.is_known(left + right) or left.endswith("_") or right.startswith("_"):
        return True
    if len(left) > _LONGEST_NAME:  # too long for any line, as RISC-V's list is
        return True
    known = names.is_known(left) + names.is_known(right)
    if known > (1 if sure else 0):
        return False
    return full and not (piece[-1].isspace() or following[0].isspace())
