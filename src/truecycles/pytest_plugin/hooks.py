"""pytest-benchmark's hooks, so that a conftest file that implements them loads without it."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from truecycles.pytest_plugin.metadata import Metadata
    from truecycles.results.records import Comparison, Result


class BenchmarkSession:
    """`config._benchmarksession`, from which conftest files read the results."""

    def __init__(
        self, config: pytest.Config, flags: Namespace, records: Sequence[Result | Comparison]
    ) -> None:
        self.config, self._records = config, records
        self.skip, self.only, self.disabled = flags.skip, flags.only, flags.disable and not flags.enable

    @property
    def benchmarks(self) -> list[Metadata]:
        from truecycles.pytest_plugin.metadata import Metadata
        from truecycles.results.naming import by_name
        from truecycles.results.records import Suite

        named = by_name(Suite(records=[*self._records])) if self._records else {}
        return [Metadata(name, result) for name, result in named.items()]


def pytest_benchmark_update_machine_info(config: object, machine_info: object) -> None:
    """Change the `machine_info` of a JSON file before it is written."""


def pytest_benchmark_update_commit_info(config: object, commit_info: object) -> None:
    """Change its `commit_info`."""


def pytest_benchmark_update_json(config: object, benchmarks: object, output_json: object) -> None:
    """Change the whole file."""


@pytest.hookspec(firstresult=True)
def pytest_benchmark_generate_machine_info(config: object) -> None:
    """Give the `machine_info` in place of ours."""


@pytest.hookspec(firstresult=True)
def pytest_benchmark_generate_commit_info(config: object) -> None:
    """Give the `commit_info`."""


@pytest.hookspec(firstresult=True)
def pytest_benchmark_generate_json(
    config: object, benchmarks: object, include_data: object, machine_info: object, commit_info: object
) -> None:
    """Give the whole file."""


def pytest_benchmark_group_stats(config: object, benchmarks: object, group_by: object) -> None:
    """Not called."""


def pytest_benchmark_scale_unit(
    config: object, unit: object, benchmarks: object, best: object, worst: object, sort: object
) -> None:
    """Not called."""


def pytest_benchmark_compare_machine_info(
    config: object, benchmarksession: object, machine_info: object, compared_benchmark: object
) -> None:
    """Not called."""
