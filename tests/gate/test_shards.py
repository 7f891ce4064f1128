"""A suite that is split among jobs, and joined again."""

import json

import pytest

from truecycles.cli import main
from truecycles.results.shards import split_suite


def test_every_name_is_in_one_shard_whatever_the_order():
    names = [f"test_{number}" for number in range(11)]
    shards = [split_suite(names[::order], number, 3) for number, order in ((1, 1), (2, -1), (3, 1))]
    assert sorted(name for _, own in shards for name in own) == sorted(names)
    assert ([len(own) for _, own in shards], len({shard.suite for shard, _ in shards})) == ([4, 4, 3], 1)


def test_saved_shards_join_into_one_verdict(repository, gate, capsys, tmp_path):
    def show(*words):
        return main(["show", *words]), *capsys.readouterr()

    repository.write("tests/test_gone.py", "def test_gone(benchmark):\n    benchmark(machine.spend, 1000)\n")
    repository.commit()
    (repository.root / "tests/test_gone.py").unlink()
    repository.write("src/library/__init__.py", "def work():\n    machine.spend(200_000)\n")
    files = [str(tmp_path / f"{number}.json") for number in (1, 2, 3)]
    found = [gate("HEAD", "--no-explain", "--shard", f"{n}/3", "--save", f) for n, f in enumerate(files, 1)]
    assert [(status, list(own)) for status, own in found] == [(3, ["test_gone"]), (1, ["test_work"]), (0, [])]
    joined = json.loads(show(*files, "--json")[1])["record"]["gate"]["findings"]
    assert [finding["verdict"] for finding in joined] == ["regression", "missing"]
    assert show(*files, "--export", "markdown")[1].startswith("**Regression**")
    status, text, _ = show(files[0], files[2])
    assert (status, "`shard 2/3`: Its file is absent" in text, "Inconclusive" in text) == (0, True, True)
    assert "holds no measurements" in show(files[2], "--export", "csv")[2]
    gate("HEAD", "--shard", "4/4", "--save", files[2])
    assert "their numbers of shards differ" in show(*files)[2]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "a/b"])
def test_a_bad_shard_is_refused(shard, capsys):
    with pytest.raises(SystemExit):
        main(["gate", "HEAD", "--shard", shard])
    assert "I from 1 to N" in capsys.readouterr().err
