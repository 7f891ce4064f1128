"""A file is refused with a message, or else every report of it works."""

import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.saved import FILES, MARKUP, scaled, with_means

from truecycles.errors import InputError
from truecycles.report import html, markdown
from truecycles.report.content.contrast import contrast_document, contrast_json
from truecycles.report.export import FORMATS, export
from truecycles.report.terminal import as_text, record_text
from truecycles.results.records import WholeProgram, attach
from truecycles.results.storage import decode, encode
from truecycles.stats.contrast import SavedRun, contrast

DATA = {kind: path.read_bytes() for kind, path in FILES.items()}
DATA["with means"] = encode(attach(with_means(threads=2), WholeProgram(user_seconds=1, system_seconds=1)))
TEXTS = st.sampled_from(["", " ", MARKUP, "0001-01-01T00:00+23:59"]) | st.text(max_size=8)
FLOATS = st.sampled_from([0.0, 5e-324, 1e-30, 1.0, 1e30, -1e30, None]) | st.floats(0, 1e30)
INTEGERS = st.sampled_from([0, 1, 2**32, 2**62, None])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
ALIKE = {float: FLOATS, int: INTEGERS, str: TEXTS, bool: st.booleans(), type(None): FLOATS | ANYTHING}


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def places(node, name=()):
    """Every value in decoded JSON: its last two keys, its container and its key there."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        own = (*name, key)[-2:] if isinstance(key, str) else (*name[:2], "item")
        yield own, node, key
        if isinstance(value, dict | list):
            yield from places(value, own)


@st.composite
def odd_records(draw, kinds=tuple(DATA)):
    """A saved record and a copy after several edits, each of which left a file that loads."""
    text = DATA[draw(st.sampled_from(kinds))]
    original = record = decode(text, "file")
    for _ in range(draw(st.integers(3, 12))):
        file = json.loads(text)
        fields = {}
        for name, node, key in places(file["record"]):
            fields.setdefault(name, []).append((node, key))
        chosen = fields[draw(st.sampled_from(sorted(fields)))]
        value = draw(ALIKE.get(type(chosen[0][0][chosen[0][1]]), ANYTHING))
        for node, key in chosen[draw(st.integers(0, 1)) :: draw(st.integers(1, 2))]:
            node[key] = value
        with suppress(InputError):
            record, text = decode(edited := json.dumps(file).encode(), "file"), edited
    return original, record


@seeded(100)
@given(st.sampled_from(list(DATA.values())), st.data())
def test_a_file_cut_anywhere_is_refused(data, draw):
    with pytest.raises(InputError, match=r"cut short|empty"):
        decode(data[: draw.draw(st.integers(0, len(data) - 2))], "file")


@seeded(200)
@given(st.integers(0, len(DATA["result"])), st.integers(0, 8), st.binary(max_size=8))
def test_a_file_with_changed_bytes_is_refused_or_survives_another_save(start, length, patch):
    try:
        record = decode(DATA["result"][:start] + patch + DATA["result"][start + length :], "file")
    except InputError:
        return
    assert decode(encode(record), "file") == record


@seeded(100)
@given(TEXTS, st.dictionaries(TEXTS, ANYTHING, max_size=3), st.floats(0, 1e9))
def test_saving_changes_nothing(name, labels, factor):
    record = scaled(factor, name=name, extra=labels)
    assert decode(encode(record), "file") == record


@seeded(50)
@given(odd_records())
def test_a_file_that_loads_can_be_printed_exported_and_compared(records):
    original, record = records
    outputs = [record_text(record), repr(record), record._repr_html_()]
    outputs += [export(record, name) for name in FORMATS]
    for before, after in (original, record), (record, original), (record, record):
        found = contrast(SavedRun("a", before), SavedRun("b", after))
        outputs += [json.dumps(contrast_json(found), allow_nan=False)]
        outputs += [write(contrast_document(found)) for write in (as_text, markdown.write, html.write)]
    assert {match.verdict for match in found.matches} <= {"inconclusive", "same"}
    assert not any("\x1b[2J" in output for output in outputs)
    assert decode(encode(record), "file") == record


@seeded(3)
@given(odd_records(kinds=("result", "sweep", "with means")))
def test_a_file_that_loads_can_be_rendered(records):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    from truecycles.report.page import render

    original, run = (SavedRun("a", record) for record in records)
    assert "<script" not in render([run], [contrast(original, run)])
