"""Says enough of a test's parameters to tell, in another process, whether they have changed."""

from collections.abc import Mapping

from truecycles.gate.messages import UNTOLD

_LONGEST_TEXT = 40
_MOST_ITEMS = 8


def describe(parameters: Mapping[str, object]) -> dict[str, str]:
    return {name: _describe(value) for name, value in parameters.items()}


def _describe(value: object, depth: int = 2) -> str:
    """A large value is told by its size alone, since it may be drawn at random."""
    if isinstance(value, int) and value.bit_length() > 64:
        return f"<{value.bit_length()} bits>"
    if type(value) in (int, float, bool, range, type(None)):
        return repr(value)
    if isinstance(value, str | bytes) and len(value) <= _LONGEST_TEXT:
        return ascii(value)
    if isinstance(value, tuple | list | dict) and len(value) <= _MOST_ITEMS and depth:
        items = value.items() if isinstance(value, dict) else value
        return f"[{', '.join(_describe(item, depth - 1) for item in items)}]"
    try:
        return f"<{getattr(value, 'shape', None) or len(value)} items>"  # type: ignore[arg-type]
    except Exception:  # noqa: BLE001 (any object's own code may run)
        return UNTOLD
