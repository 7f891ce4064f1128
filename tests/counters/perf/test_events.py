"""Event names to codes, against a scripted sysfs."""

import pytest

from truecycles import InputError
from truecycles.counters.perf.events import MAX_EVENTS, resolve_all, split_events


@pytest.fixture(autouse=True)
def _pmus(kernel):
    named = {"mem-loads": "event=0xcd,umask=0x1,ldlat=3", "mem-loads.unit": "x", "Asks": "event=?"}
    kernel.add_pmu("cpu", 4, named)
    kernel.add_pmu("split", 7, {"wide": "event=0x1c2"}, {"event": "config:0-7,32-35"})


@pytest.mark.parametrize(
    ("name", "kind", "configs", "mode"),
    [
        ("cycles", 0, (0, 0, 0), ""),
        (" CPU-Cycles:U ", 0, (0, 0, 0), "u"),
        ("ref-cycles", 0, (9, 0, 0), ""),
        ("branch-misses:k", 0, (5, 0, 0), "k"),
        ("faults", 1, (2, 0, 0), ""),
        ("L1-dcache-load-misses", 3, (0x10000, 0, 0), ""),
        ("LLC-stores", 3, (0x102, 0, 0), ""),
        ("iTLB-prefetch-misses", 3, (0x10204, 0, 0), ""),
        ("r01c2", 4, (0x1C2, 0, 0), ""),
        ("mem-loads", 4, (0x1CD, 3, 0), ""),
        ("cpu/mem-loads,ldlat=30/u", 4, (0x1CD, 30, 0), "u"),
        ("cpu/event=0x3c, umask=1, edge/", 4, (0x4013C, 0, 0), ""),
        ("cpu/config=0x55,config2=010/", 4, (0x55, 0, 10), ""),
        ("cpu/asks,event=2/", 4, (2, 0, 0), ""),
        ("wide", 7, (0x1_0000_00C2, 0, 0), ""),
    ],
)
def test_codes(name, kind, configs, mode):
    (event,) = resolve_all([name])
    assert [(code.type, code.configs) for code in event.codes] == [(kind, configs)]
    assert (event.name, event.mode) == (name, mode)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cycels", "nearest names are cycles"),
        ("page_faults", "nearest names are page-faults"),
        ("mem-load", "nearest names are mem-loads"),
        ("", "common ones are cycles"),
        ("\x1b[2J\0", r"unknown event '\\x1b"),
        ("cycles,instructions", "a string of its own"),
        ("cycles:p", "nearest names are cycles"),
        ("task-clock:u", "cannot tell user space from the kernel"),
        ("r" + "f" * 17, "unknown event"),
        ("cpus/event=1/", "unknown PMU 'cpus'; the nearest names are cpu"),
        ("cpu/evnt=1/", "no event or term 'evnt'; the nearest names are event"),
        ("cpu/event=256/", "event has only 8 bits"),
        ("cpu/event=-1/", "needs a number"),
        ("asks", "needs a number"),
        ("cpu/\0/", "no event or term"),
        ("../type/", "unknown PMU"),
        ("x" * 10**6, "at most 200 characters"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_bad_names(name, message):
    with pytest.raises(InputError, match=message):
        resolve_all([name])


def test_too_many_are_refused_and_repeats_are_merged():
    assert len(resolve_all(["cycles"] * 100)) == 1
    with pytest.raises(InputError, match=f"at most {MAX_EVENTS}"):
        resolve_all([f"r{n}" for n in range(MAX_EVENTS + 1)])


def test_a_list_splits_only_outside_slashes():
    names = ["cycles", "cpu/event=1,umask=2/u", "msr/tsc/", "cs"]
    assert split_events("cycles, cpu/event=1,umask=2/u,msr/tsc/,,cs,") == names
