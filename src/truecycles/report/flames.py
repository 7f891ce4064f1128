"""Draws a flame graph in HTML. Its styles are its own, so a notebook shows it too."""

from html import escape

from truecycles.report.document import Flame, FlameGraph
from truecycles.text import printable, short_name

_ROW_PIXELS = 20
_PLAIN, _SLOWER, _FASTER = (214, 219, 227), (250, 112, 102), (96, 205, 140)
_BOX = (
    "position:absolute;box-sizing:border-box;overflow:hidden;white-space:nowrap;text-overflow:ellipsis;"
    "text-indent:3px;border-right:1px solid #fff8;color:#1b2028;text-align:left;print-color-adjust:exact"
)
_CAPTIONS = {
    False: "Flame graph: each function lies under its caller, and is as wide as its time.",
    True: "Differential flame graph: each function lies under its caller. Red got slower, and green faster; "
    "their callers are paler.",
}


def draw_flames(graph: FlameGraph) -> str:
    if not (flames := graph.make()):
        return ""
    height = _ROW_PIXELS * (1 + max(flame.depth for flame in flames))
    style = f"position:relative;width:100%;height:{height}px;font:12px/{_ROW_PIXELS - 1}px sans-serif"
    return (
        f'<figure style="margin:16px 0"><figcaption>{_CAPTIONS[graph.differential]}</figcaption>'
        f'<div style="{style}">{"".join(map(_box, flames))}</div></figure>\n'
    )


def _box(flame: Flame) -> str:
    full, share = _SLOWER if flame.heat > 0 else _FASTER, min(abs(flame.heat), 1)
    colour = "".join(f"{round(a + (b - a) * share):02x}" for a, b in zip(_PLAIN, full, strict=True))
    place = f"top:{flame.depth * _ROW_PIXELS}px;left:{flame.left:.2%};width:{flame.width:.2%}"
    name = short_name(flame.name, 120)
    title = escape(printable(f"{name} {flame.detail}"))
    return f'<div title="{title}" style="{_BOX};{place};background:#{colour}">{escape(name)}</div>'
