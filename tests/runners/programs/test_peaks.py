"""The verdict on a program's peak memory."""

import shlex
import sys

import pytest


def test_each_later_program_is_judged(measured):
    sizes = 60, 120, 30
    commands = [shlex.join([sys.executable, "-Sc", f"b'x' * ({size} << 20)"]) for size in sizes]
    changes = [change["memory"] for change in measured("--runs=4", *commands)["changes"]]
    assert [change["verdict"] for change in changes] == ["more", "less"]
    assert changes[0]["difference"] == pytest.approx(60 << 20, rel=0.1)
