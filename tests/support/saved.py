"""Records from the version 1 files in tests/data, and changed copies of them."""

from pathlib import Path

from msgspec.structs import astuple, replace

import truecycles as tc
from truecycles.cli import main
from truecycles.report.export import FORMATS
from truecycles.results.records import Caveat, Stat

FILES = {
    kind: Path(__file__).parent.parent / "data" / f"{kind}-v1.json"
    for kind in ("result", "comparison", "sweep", "suite")
}
MODES = [[], ["--json"], *(["--export", name] for name in FORMATS)]
MARKUP = "[red]a|b`c <script>alert(1)</script> <img src=x> *d* $e$ \x1b[2J\u202e\nnext"


def show(capfd, *arguments):
    """The command's status, output and errors."""
    try:
        status = main(["show", *map(str, arguments)])
    except SystemExit as stop:
        status = stop.code
    return status, *capfd.readouterr()


def scaled(factor=1.0, *, hz=3e9, **changes):
    """`parse`, which takes 30,000 cycles and 10 µs at 3 GHz, with that many times the cycles."""
    result = tc.load(FILES["result"])
    slower = factor * result.hz / hz
    samples = replace(
        result.samples,
        ticks=[round((ticks - 333) * slower) + 333 for ticks in result.samples.ticks],
        seconds=[seconds * slower for seconds in result.samples.seconds],
        cycles=[cycles * factor for cycles in result.samples.cycles],
        hz=[hz] * len(result.samples),
    )
    figures = {"cycles": _times(result.cycles, factor), "seconds": _times(result.seconds, slower)}
    return replace(result, **{**figures, "samples": samples, "hz": hz, **changes})


def with_means(factor=1.0, *, rare=1.0, threads=1.0, **changes):
    """As `scaled`, with an interval for the means. They are `rare` times the medians."""

    def whole(stat):
        mean = stat.median * rare
        return replace(stat, mean=mean, mean_low=mean * 0.99, mean_high=mean * 1.01)

    result = scaled(factor)
    figures = {"seconds": whole(result.seconds), "cycles": whole(result.cycles)}
    return replace(result, **{**figures, "all_cycles": _times(figures["cycles"], threads), **changes})


def with_text(text, factor=1.0):
    """A result that holds `text` wherever a file can hold text."""
    result = scaled(factor)
    return replace(
        result,
        name=text,
        warnings=[Caveat(text, text, text)],
        events={text: result.cycles},
        reasons={text: text},
        settings=replace(result.settings, setup=f"{text} {factor}"),
        machine=replace(
            result.machine,
            processor={"brand": text, "hypervisor": text},
            **dict.fromkeys(["tick_source", "python", "system", "truecycles", "date"], text),
        ),
    )


def without_additions(written, saved):
    """The JSON that was written, less the keys that the saved JSON lacks, which must hold nothing."""
    if isinstance(saved, dict):
        assert [key for key in written.keys() - saved.keys() if written[key] not in (None, [], {})] == []
        return {key: without_additions(value, saved[key]) for key, value in written.items() if key in saved}
    return written


def _times(stat, factor):
    return Stat(*(value and value * factor for value in astuple(stat)))
