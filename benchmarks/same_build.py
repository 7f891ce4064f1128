"""Whether two builds of one file are told apart, as they never should be."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import truecycles as tc
from benchmarks.figures import Figure

FILE = Path(__file__).parent.parent / "examples/kernels.c"


def figures(repeats: int) -> Iterator[Figure]:
    if not shutil.which("cc"):
        yield Figure("Not run", "needs a C compiler: apt-get install gcc")
        return
    verdicts = Counter(
        tc.compare(*(tc.compile(FILE)["bit_by_bit"] for _ in range(2))).changes[0].verdict
        for _ in range(repeats)
    )
    wrong = verdicts["faster"] + verdicts["slower"]
    value = f"{wrong} of {repeats}; {verdicts['inconclusive']} inconclusive"
    yield Figure("The same file built twice is called faster or slower", value, "", "never", not wrong)
