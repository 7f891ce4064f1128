"""Which words after `--` name pyperf scripts."""

import pytest

from truecycles.gate.request import Request
from truecycles.gate.suites.kinds import suite_for
from truecycles.gate.suites.pyperf.scripts import choose_scripts


@pytest.fixture
def folder(tmp_path):
    for name in "bench/script.py", "only/a.py", "only/b.py", "only/slow/c.py":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("import pyperf\npyperf.Runner()\n")
    (tmp_path / "bench/test_speed.py").write_text("def test_speed(benchmark): pass\n")
    return tmp_path


@pytest.mark.parametrize(
    ("words", "noted"),
    [
        ("bench --ignore bench/script.py", False),
        ("--ignore bench/script.py bench", False),
        ("--ignore ./bench/script.py", False),
        ("bench --ignore=bench/script.py", False),
        ("bench --deselect bench/script.py", False),
        ("bench --ignore-glob *ipt.py", False),
        ("bench -c bench/script.py", True),
        ("bench/test_speed.py -p only", False),
        ("-m only", False),
    ],
)
def test_the_value_of_a_pytest_option_names_no_script(folder, words, noted):
    suite = suite_for(Request(threshold=0.02, arguments=words.split()), folder)
    assert (suite.collector, bool(suite.left_out())) == ("pytest", noted)


@pytest.mark.parametrize(
    ("words", "scripts"),
    [
        ("only --ignore only/slow --ignore=only/b.py", {"a.py": []}),
        ("only --ignore-glob */[bc].py --fast", {"a.py": ["--fast"]}),
        ("bench --ignore bench/test_speed.py", {"script.py": []}),
        ("only/a.py --fast only/b.py -p 3", {"a.py": ["--fast"], "b.py": ["-p", "3"]}),
        ("only/a.py --ignore case", {"a.py": ["--ignore", "case"]}),
    ],
)
def test_scripts_can_be_ignored_and_keep_their_own_arguments(folder, words, scripts):
    choice = choose_scripts(words.split(), folder)
    assert ({file.name: given for file, given in choice.scripts.items()}, choice.others) == (scripts, [])
