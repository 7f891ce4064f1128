"""pytest-codspeed's flags, and its measuring of whole tests."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from truecycles.pytest_plugin.fixture import Benchmark

_REPEATED = "As a benchmark, the whole test is called many times, so it must be able to repeat."


def offer_flags(parser: pytest.Parser) -> None:
    if "codspeed" not in vars(parser.parse_known_args([])):
        add = parser.getgroup("truecycles").addoption
        add("--codspeed", action="store_true", help="as --truecycles --benchmark-only")
        for name in "mode", "warmup-time", "max-time", "max-rounds":
            add(f"--codspeed-{name}", metavar="VALUE", help="accepted, with no effect")


@contextmanager
def measured_whole(item: pytest.Function, benchmark: Callable[[], Benchmark]) -> Iterator[None]:
    """Whichever plugin calls the test then calls one that measures it. Its fixtures are set up once."""
    test = item.obj

    @contextmanager
    def explained() -> Iterator[None]:
        try:
            yield
        except Exception as error:
            error.add_note(_REPEATED)
            raise

    def plain(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with explained():
            benchmark()(test, *args, **kwargs)

    async def awaiting(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        with explained():
            await benchmark()(test, *args, **kwargs)

    item.obj = functools.wraps(test)(awaiting if inspect.iscoroutinefunction(test) else plain)
    try:
        yield
    finally:
        item.obj = test
