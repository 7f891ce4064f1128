"""Child processes that are still running."""

import subprocess
import sys

from truecycles.sampling.children import LiveChildren


def test_only_linux_follows_what_proc_lists(monkeypatch):
    children = LiveChildren()
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "win32")
            children.follow()
        child.communicate(b"\n")
    assert children.clocks == []
