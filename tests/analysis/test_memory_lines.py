"""Memory that is easy to miss: in the lines that the gate blames, and in a statement's own names."""

import mmap
import sys

import pytest

import truecycles as tc
from truecycles.analysis.memory_lines import allocators
from truecycles.targets.python import Function
from truecycles.targets.workspace import Workspace

pytest.importorskip("memray")

MIB = 2**20


def lines_of(function, retained=0):
    found = allocators(Function(function, Workspace()), {__file__: "own.py"}.get, retained)
    return {line.text: (round(line.peak / MIB), round(line.retained / MIB)) for line in found}


@pytest.mark.skipif(sys.platform != "linux", reason="needs mremap")
def test_a_mapping_that_grows_is_charged_to_its_line():
    kept = []

    def grow():
        block = mmap.mmap(-1, MIB, mmap.MAP_PRIVATE)
        block[:4] = b"same"
        block.resize(4 * MIB)
        block.resize(8 * MIB)
        block[-1] = 1
        block.resize(2 * MIB)
        assert block[:4] == b"same"
        kept.append(block)

    lines = lines_of(grow, retained=8 * MIB)
    assert {text: sizes for text, sizes in lines.items() if any(sizes)} == {"block.resize(8 * MIB)": (8, 2)}


def test_a_statement_that_deletes_its_name_has_its_whole_peak():
    found = tc.bench("y = bytes(2000); del y", budget=0.01, memory=True).memory
    assert (found.peak, found.allocations) == (sys.getsizeof(bytes(2000)), 1)
