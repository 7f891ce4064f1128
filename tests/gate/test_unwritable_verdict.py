import os

import pytest

from truecycles.cli import main


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize(("cycles", "verdict", "status"), [(200_000, "regression", 1), (100_000, "pass", 2)])
def test_the_verdict_is_printed_and_each_lost_file_is_named(cycles, verdict, status, repository, capsys):
    repository.write("src/library/__init__.py", f"def work():\n    machine.spend({cycles})\n")
    assert main(["gate", "HEAD", "--no-explain", "--save", "/dev/full", "--markdown", "/dev/full"]) == status
    output, error = capsys.readouterr()
    assert verdict in output
    assert error == 2 * "truecycles: error: /dev/full: No space left on device\n"
