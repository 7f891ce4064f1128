"""Options from a file."""

from pathlib import Path

import pytest

from truecycles.cli import main


@pytest.fixture
def options(tmp_path, monkeypatch, capsys):
    """What the command would run with, or its error."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)

    def options(text, *words, file="truecycles.toml", command=("gate", "main")):
        seen = []
        monkeypatch.setattr(f"truecycles.cli.{command[0]}.run", lambda given: seen.append(given) or 0)
        (tmp_path / file).write_bytes(text.encode())
        return capsys.readouterr().err if main([*command, *words]) else seen[0]

    return options


@pytest.mark.parametrize(
    ("file", "head"),
    [
        ("truecycles.toml", ""),
        ("truecycles.toml", "[tool.truecycles]\n"),
        ("pyproject.toml", "[tool.truecycles]\n"),
    ],
)
def test_every_kind_of_option_can_be_set(options, file, head):
    text = (
        'Threshold = "5%"\nbudget = 9\nno_explain = true\nwith = "a"\nallow = ["missing"]\narguments = ["b"]'
    )
    found = options(f"\ufeff{head}{text}\n".replace("\n", "\r\n"), file=file)
    assert (found.threshold, found.budget, found.no_explain) == (0.05, 9, True)
    assert (found.requirements, found.allow, found.pytest, found.timeout) == (["a"], ["missing"], ["b"], 120)


def test_a_flag_wins_even_at_its_default(options):
    found = options(
        'threshold = "5%"\npath = ["a"]\nrun = ["./a"]', "--threshold", "2%", "--path", "b", "--", "t"
    )
    assert (found.threshold, found.path, found.commands, found.pytest) == (0.02, ["b"], [], ["t"])


def test_a_pattern_narrows_the_files_benchmarks(options):
    assert options('arguments = ["tests"]', "-k", "parse").pytest == ["tests"]


def test_bisect_passes_over_the_gates_own_options(options):
    assert options('memory = "5%"\njobs = 3', command=("bisect", "a", "b")).jobs == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("treshold = 5", "no setting treshold; there is threshold"),
        ("threshold = 0.05", "threshold: 0.05 is ambiguous"),
        ('install = "yes"', "install: it takes true or false"),
        ('metric = "speed"', "metric: it takes one of time"),
        ('jobs = "many"', "jobs: invalid literal"),
        ('build = ["a", "b"]', "build: it takes a string"),
        ("threshold = 5%", "is not TOML"),
    ],
)
def test_a_mistake_is_named(options, text, message):
    assert message in options(text)


def test_two_files_are_ambiguous(options):
    Path("pyproject.toml").write_text("[tool.truecycles]\njobs = 1")
    assert "keep one" in options("jobs = 2")


def test_a_file_further_up_counts_unless_its_paths_would_change_meaning(options, tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    assert options("jobs = 3").jobs == 3
    assert "build is relative to that folder" in options('build = "make"')
