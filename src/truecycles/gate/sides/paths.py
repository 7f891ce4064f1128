"""A worker's files, as the user knows them."""

from pathlib import Path


def in_tree(path: Path, root: Path) -> str | None:
    """An installed copy counts as its source."""
    if "site-packages" in path.parts:
        inner = Path(*path.parts[path.parts.index("site-packages") + 1 :])
        path = next((copy for copy in (root / "src" / inner, root / inner) if copy.is_file()), path)
    return path.relative_to(root).as_posix() if path.is_relative_to(root) else None
