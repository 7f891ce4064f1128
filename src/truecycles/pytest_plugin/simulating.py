"""After the last test, one more pytest under Callgrind counts the benchmarks that asked for it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import pytest

from truecycles.analysis.callgrind import valgrind_missing
from truecycles.analysis.simulation import without_counts
from truecycles.results.records import Comparison, Result
from truecycles.results.simulation import AWAITED, SIMULATED

_STOPPED = "the run was interrupted."


def with_session_counts(
    records: Sequence[Result | Comparison], config: pytest.Config, *, stopped: bool
) -> list[Result | Comparison]:
    """A benchmark that cannot be counted keeps its timing, and gets the reason."""
    timings = {
        test: record for record in records if isinstance(record, Result) and (test := _awaiting(record))
    }
    reason = _STOPPED if stopped else valgrind_missing()
    outcomes: Mapping[str, Result | str] = {}
    if timings and not reason:
        from truecycles.gate.passes.counting import count_session

        if reporter := config.pluginmanager.get_plugin("terminalreporter"):
            reporter.write_line(f"\ntruecycles: counting {len(timings)} under Valgrind", flush=True)
        started = config.invocation_params
        with suppress(KeyboardInterrupt):
            outcomes = count_session(timings, config.rootpath, started.dir, list(map(str, started.args)))

    def completed(record: Result | Comparison) -> Result | Comparison:
        if not (isinstance(record, Result) and (test := _awaiting(record))):
            return record
        outcome = outcomes.get(test, reason or _STOPPED)
        return without_counts(record, outcome) if isinstance(outcome, str) else outcome

    return list(map(completed, records))


def _awaiting(result: Result) -> str | None:
    return result.test.fullname if result.test and result.reasons.get(SIMULATED) == AWAITED else None
