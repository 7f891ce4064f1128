"""What surrounds a benchmark under pytest is what surrounds it under asv, or in a plain program."""

SUITE = """
import os, pathlib

HOME = pathlib.Path(os.environ["ASV_CONF_DIR"])

class SkipNotImplemented(NotImplementedError): pass
class NoDevice(SkipNotImplemented): pass

class Files:
    params = ["one", "two"]

    def setup(self, word):
        if not os.path.exists("data"):
            pathlib.Path("data").write_text(word)
        assert pathlib.Path("data").read_text() == word
        assert os.environ["ASV"] == "true" and (HOME / "asv.conf.json").exists()

    def time_read(self, word):
        machine.spend(10**6)

def time_skipped():
    raise NoDevice
"""
TESTS = """
import os, sys, threading, pytest

class Broken:
    def __del__(self):
        machine.spend(10**6)
        raise ValueError("late")

def in_thread():
    machine.spend(10**6)
    thread = threading.Thread(target=divmod, args=(1, 0))
    thread.start()
    thread.join()

@pytest.mark.parametrize("target", [Broken, in_thread])
def test_uncatchable(benchmark, target):
    hooks = sys.unraisablehook, threading.excepthook
    benchmark(lambda: target() and None)
    assert benchmark.result.calls > 5 and hooks == (sys.unraisablehook, threading.excepthook)
    assert "ASV" not in os.environ

@pytest.mark.parametrize("name", ["rounds", "warmup_rounds", "iterations"])
@pytest.mark.parametrize("error", [ValueError, TypeError])
def test_no_count(benchmark, name, error):
    pytest.raises(error, benchmark.pedantic, list, **{name: "3"})
"""


def test_folders_variables_and_uncatchable_exceptions(project):
    project.write("asv/asv.conf.json", "{}")
    project.write("asv/benchmarks/__init__.py", "")
    project.write("asv/benchmarks/suite.py", SUITE)
    project.write("asv/benchmarks/tools/plot.py", "raise SystemExit('asv never imports this')")
    project.write("asv/benchmarks/loose/more.py", "def time_more(): machine.spend(10**6)")
    project.write("test_it.py", TESTS)
    run = project.pytest("--benchmark-max-time=0.01", "-Walways", "asv/benchmarks", "test_it.py")
    assert "11 passed, 1 skipped, 2 warnings" in run.stdout, run.stdout
