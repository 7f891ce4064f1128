"""Makes every public call. Run where an instruction may be missing, it must end without a signal."""

import contextlib
import faulthandler
import io
import json
import os
import sys
import tempfile

faulthandler.enable()

import truecycles as tc  # noqa: E402
from truecycles import cpuinfo  # noqa: E402
from truecycles.cli import main  # noqa: E402


def command(*arguments):
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), "utf-8")) as printed:
        status = main(arguments)
    assert status in (0, 3), f"{arguments} gave status {status}"
    return printed.buffer.getvalue().decode()


assert tc.ticks() > 0 and tc.ticks_ordered() > 0 and tc.ticks_serialized() > 0  # noqa: PT018
assert tc.tick_hz() > 0
sources = tc.sources()
for name in ("core_cycles", "steady", "variable"):
    assert (getattr(tc, name)() > 0) == sources[name].available, name
assert all(source.route or (source.reason and source.remedy) for source in sources.values())

with tc.Timer() as timer, tc.Counters() as counters, tc.region("everything"):
    clock = tc.frequency(0.005)
assert timer.seconds > 0 and clock.hz > 0  # noqa: PT018
assert {name for name in counters if counters[name] is None} == set(counters.reasons)
assert tc.regions()["everything"].count == 1
assert os.path.exists(os.path.join(tc.get_include(), "truecycles.h"))

processor = tc.identify()
processor.supports("avx2" if "x86" in processor.to_dict()["architecture"] else "asimd")
assert cpuinfo.get_cpu_info()["count"]

result = tc.bench("sum(range(200))", budget=0.05, events=["instructions"])
assert result.seconds.median > 0
assert result.cycles or result.reasons["cycles"]
change = tc.compare("sum(range(100))", "sum(range(1000))", budget=0.05).changes[0]
assert change.ratio is None or change.ratio > 1
if sys.platform == "win32":  # whose workers inherit handles; qemu-user cannot start another interpreter
    assert len(tc.bench("sum(range(200))", budget=0.05, processes=2).parts) == 2
    apart = tc.compare("sum(range(100))", "sum(range(1000))", budget=0.05, processes=2)
    assert [len(each.parts) for each in apart.results] == [2, 2]
assert len(tc.sweep(sum, range, [100, 1000, 10000], budget=0.02).results) == 3

with tempfile.TemporaryDirectory() as folder:
    saved = os.path.join(folder, "result.json")
    result.save(saved)
    assert tc.load(saved).seconds == result.seconds

for arguments in (["cpu"], ["freq", "--interval", "0.01"], ["bench", "--budget", "0.02", "sum(range(9))"]):
    assert command(*arguments)
    json.loads(command(*arguments, "--json"))
assert command("cpu", "--dump")
assert "Self-test" in command("doctor")  # which calls tc.native

codes = ", ".join(warning.code for warning in result.warnings) or "none"
print(f"ok on {sys.platform}; bench gave {result.seconds.median * 1e6:.1f} us, warnings: {codes}")
