"""asv's `timeraw_` benchmarks in the gate, where the new interpreter must import its own side's tree."""

SPIN = "import time\nend = time.thread_time() + {}\nwhile time.thread_time() < end: pass\n"


def test_a_slower_import_is_a_regression(programs, judge):
    programs.write("src/library/__init__.py", SPIN.format(0.002))
    programs.write("benchmarks/imports.py", "def timeraw_import():\n    return 'import library'\n")
    programs.commit()
    programs.write("src/library/__init__.py", SPIN.format(0.04))
    status, report = judge("--", "benchmarks", explain=True)
    (finding,) = report["findings"]
    assert (status, finding["verdict"]) == (1, "regression")
    assert finding["before"]["seconds"] < 0.02 < 0.039 < finding["after"]["seconds"]
    assert not list(programs.scratch.iterdir())
