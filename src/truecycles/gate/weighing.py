"""A worker's side of the memory pass."""

from pathlib import Path

from truecycles.analysis.memory import EXACT_COUNT, memory_use
from truecycles.analysis.memory_lines import allocators
from truecycles.analysis.memory_trace import Untraceable, memray_missing
from truecycles.sampling.track import Track
from truecycles.stats.memory_gating import Weighing

_WARM_UP_SECONDS = 0.01


def weigh(track: Track, root: Path) -> Weighing | str:
    """The figures, or why there are none."""
    if reason := EXACT_COUNT if track.exact else memray_missing():
        return reason
    track.warm_up(_WARM_UP_SECONDS)
    names: dict[str, str | None] = {}

    def own(file: str) -> str | None:
        return names[file] if file in names else names.setdefault(file, _in_tree(Path(file), root))

    try:
        use, _ = memory_use(track.target, collects=True)
        return Weighing(use, allocators(track.target, own, leaks=use.retained > 0))
    except Untraceable as error:
        return str(error)


def _in_tree(path: Path, root: Path) -> str | None:
    """An installed copy counts as its source."""
    if "site-packages" in path.parts:
        inner = Path(*path.parts[path.parts.index("site-packages") + 1 :])
        path = next((copy for copy in (root / "src" / inner, root / inner) if copy.is_file()), path)
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None
