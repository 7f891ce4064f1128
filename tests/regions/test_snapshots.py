"""Statistics, merging and the table, on scripted durations."""

import json
import math
import multiprocessing
import pickle
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truecycles as tc
from truecycles.records import Regions
from truecycles.regions import _Registry

ticks = st.integers(0, 63).flatmap(lambda bits: st.integers(2**bits // 2, 2**bits - 1))
durations = st.lists(ticks, min_size=1, max_size=60)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


def assert_quantiles(found, values, within):
    ordered = sorted(values)
    for percent in range(101):
        exact = ordered[max(0, math.ceil(Fraction(percent, 100) * len(ordered)) - 1)]
        assert found.quantile(percent / 100) == pytest.approx(exact, **within)


@seeded
@given(durations)
def test_quantiles_are_within_half_a_percent_and_the_rest_is_exact(scripted, values):
    found = scripted({"x": values})["x"]
    assert (found.count, found.total) == (len(values), sum(values))
    assert (found.min, found.max, found.mean) == (min(values), max(values), sum(values) / len(values))
    assert_quantiles(found, values, {"rel": 0.004})


@seeded
@given(durations, durations)
def test_merging_equals_counting_together(scripted, first, second):
    one, other = scripted({"x": first, "own": first}), scripted({"x": second})
    together = scripted({"x": first + second, "own": first})
    assert one.merge(other) == other.merge(one) == together
    assert other.merge(json.loads(json.dumps(one.to_dict()))) == together
    assert pickle.loads(pickle.dumps(together)) == together


@seeded
@given(durations, durations, st.sampled_from([24e6, 1e9, 2.00003e9, 3.7e9]))
def test_merging_converts_another_machines_ticks(scripted, here, there, rate):
    merged = scripted({"x": here}, 2e9).merge(scripted({"x": there}, rate))
    assert merged.tick_hz == 2e9
    assert_quantiles(merged["x"], here + [t * 2e9 / rate for t in there], {"rel": 0.01, "abs": 1})


def test_a_rank_is_not_moved_by_rounding(scripted):
    assert_quantiles(scripted({"x": range(100)})["x"], range(100), {"abs": 0})


def test_a_step_backwards_counts_as_zero(scripted):
    found = scripted({"x": [-40, 10]})["x"]
    assert (found.count, found.min, found.max) == (2, 0, 10)


def test_seconds(scripted):
    found = scripted({"x": [20, 40, 120]}, 2000.0)["x"].seconds
    assert (found.count, found.min, found.quantile(0.5), found.max) == (3, 0.01, 0.02, 0.06)
    assert found.mean == pytest.approx(0.03)
    assert found.seconds == found
    assert tc.regions().tick_hz == tc.tick_hz()


def test_a_snapshot_stays_and_a_reset_keeps_open_entries():
    with tc.region("open"):
        with tc.region("done"):
            pass
        before = tc.regions()
        assert tc.regions(reset=True) == before
        assert not tc.regions()
    assert (list(before), list(tc.regions())) == (["done"], ["open"])


def test_snapshots_cross_processes():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(exec, "import truecycles as tc\nwith tc.region('job'): pass", {}).result()
        remote = pool.submit(tc.regions).result()
    with tc.region("job"):
        pass
    assert tc.regions().merge(remote)["job"].count == 2


def test_memory_is_bounded_for_a_name():
    registry = _Registry()
    registry.region("x")
    add = registry.tallies()["x"].add
    tracemalloc.start()
    try:
        for number in range(30_000):
            add(number << number % 49)
        used = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert used < 60 * 1024


def test_the_table(scripted):
    table = scripted({"[red]a\x1b[2J\nb\udc80": [50], "parse": [1000] * 1999 + [2_000_000]}, 1e9)
    assert str(table).splitlines() == [
        "count    total     mean      min   median      p90      p99      max  region",
        "2,000  4.00 ms  2.00 us  1.00 us  1.00 us  1.00 us  1.00 us  2.00 ms  parse",
        r"    1  50.0 ns  50.0 ns  50.0 ns  50.0 ns  50.0 ns  50.0 ns  50.0 ns  [red]a\x1b[2J\nb\udc80",
    ]
    assert repr(table["parse"]) == "<Durations: count 2,000, mean 2.00 us, max 2.00 ms>"
    assert str(tc.regions()) == "No region has finished."


@pytest.mark.parametrize("q", [-0.1, 99, math.nan])
def test_a_quantile_out_of_range_is_refused(scripted, q):
    with pytest.raises(tc.InputError, match="between 0 and 1"):
        scripted({"x": [1]})["x"].quantile(q)


ROW = {"count": 1, "min": 5, "max": 5, "total": 5, "buckets": [[5, 1]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "neither a snapshot"),
        ({"version": 2}, "version 2"),
        ({"tick_hz": 0}, "tick_hz"),
        ({"tick_hz": math.nan}, "tick_hz"),
        ({"regions": {"x": ROW | {"count": 2}}}, "do not add up"),
        ({"regions": {"x": ROW | {"min": 6}}}, "do not fit"),
        ({"regions": {"x": ROW | {"total": 10**400}}}, "do not fit"),
        ({"regions": {"x": ROW | {"buckets": "none"}}}, "buckets"),
    ],
)
def test_damaged_data_is_refused_by_its_cause(change, message):
    good = tc.regions().to_dict() | {"regions": {"x": ROW}}
    assert Regions.from_dict(good)["x"].mean == 5
    with pytest.raises(tc.InputError, match=message):
        tc.regions().merge(good | change)
