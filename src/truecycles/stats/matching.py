"""Which functions of two sides are the same, although their lines, folders or files differ."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial

from truecycles.results.profiles import Place


def match_places(before: Sequence[Place], after: Sequence[Place]) -> list[tuple[int | None, int | None]]:
    """Pairs of indexes, with None where a side lacks the function. The surest matches are made first."""
    left = [set(range(len(before))), set(range(len(after)))]
    pairs: list[tuple[int | None, int | None]] = []
    for key in _keys():
        groups: dict[Hashable, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, places in enumerate((before, after)):
            for _, index in sorted((places[index].line or 0, index) for index in left[side]):
                groups[key(places[index])][side].append(index)
        for old, new in (pair for group in groups.values() for pair in zip(*group, strict=False)):
            pairs.append((old, new))
            left[0].remove(old)
            left[1].remove(new)
    return pairs + [(old, None) for old in sorted(left[0])] + [(None, new) for new in sorted(left[1])]


def _keys() -> Iterator[Callable[[Place], Hashable]]:
    """Ever less of the path has to agree. Of several lambdas in one function, the unchanged match first."""
    for parts in 1000, 3, 2, 1, 0:
        yield partial(_key, parts=parts, same_code=True)
        yield partial(_key, parts=parts, same_code=False)


def _key(place: Place, *, parts: int, same_code: bool) -> Hashable:
    path = (place.file or "").replace("\\", "/").split("/")[::-1]
    return place.kind, place.name, *path[:parts], same_code and place.digest
