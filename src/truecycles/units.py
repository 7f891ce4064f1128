"""Numbers as people read them."""

_TIME_UNITS = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
_BYTE_UNITS = [(2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"), (1, "B")]


def format_count(value: float | None) -> str:
    """Cycles or events: whole from 100 up, else three significant digits."""
    if value is None:
        return "n/a"
    return f"{value:,.0f}" if abs(value) >= 99.95 else _three_digits(value)


def format_seconds(value: float) -> str:
    scale, unit = next((pair for pair in _TIME_UNITS if value >= pair[0] * 0.9995), _TIME_UNITS[-1])
    return f"{format_count(value / scale)} {unit}"


def format_bytes(value: float) -> str:
    scale, unit = next((pair for pair in _BYTE_UNITS if value >= pair[0]), _BYTE_UNITS[-1])
    return f"{value / scale:.4g} {unit}"


def format_hz(value: float | None) -> str:
    return "an unknown clock" if value is None else f"{value / 1e9:.2f} GHz"


def is_large(ratio: float) -> bool:
    return not 0.5 < ratio < 2


def format_ratio(ratio: float, *, like: float | None = None, factor: bool = False) -> str:
    """A small change as a percentage, a large one as a factor.

    `like` picks the form for an interval. `factor` is for a column that holds large changes too.
    """
    if is_large(ratio if like is None else like):
        return f"{format_count(ratio)}×"
    return f"{ratio:.3f}×" if factor else f"{ratio - 1:+.2%}"


def format_size(size: float) -> str:
    return f"{size:,.0f}" if size == int(size) else f"{size:g}"


def _three_digits(value: float) -> str:
    if value == 0:
        return "0"
    return f"{value:#.3g}".rstrip(".") if abs(value) >= 1e-4 else f"{value:.2e}"
