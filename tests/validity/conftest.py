import pytest
from support.scripted import codes

import truecycles as tc

PRELUDE = """
import array, asyncio, collections, csv, dataclasses, datetime, decimal, fractions, functools, hashlib, heapq
import io, itertools, json, operator, os, pathlib, pickle, queue, random, re, sqlite3, struct, time, types
import weakref, zipfile

def shuffled(n=300):
    return random.Random(1).sample(range(n), n)

def database():
    connection = closing(sqlite3.connect(":memory:"))
    connection.execute("create table t (a)")
    connection.executemany("insert into t values (?)", zip(range(50)))
    return connection

def text_file(mode="r", **more):
    path.write_text("1,2,3\\n" * 3000)
    return closing(open(path, mode, **more))

class Box:
    def __init__(self, **attributes):
        for name, value in attributes.items():
            setattr(self, name, value)
"""
OPTIONAL = {"np.": "numpy", "pd.": "pandas", "pl.": "polars"}
UNTIMED = {"mutated-input", "unconsumed-generator", "unawaited", "results-differ"}


@pytest.fixture
def names_for(tmp_path):
    """A namespace with the prelude and the packages that some code uses."""
    opened = []

    def make(*code):
        text = " ".join(code)
        names = {short[:2]: pytest.importorskip(name) for short, name in OPTIONAL.items() if short in text}
        names |= {"__name__": "__main__", "path": tmp_path / "data"}
        names["closing"] = lambda resource: opened.append(resource) or resource
        exec(PRELUDE, names)
        return names

    yield make
    for resource in opened:
        resource.close()


@pytest.fixture(params=[{"rounds": 4}, {"budget": 0.002}], ids=["exact", "budget"])
def warned(request, names_for):
    """The warnings that don't depend on timing, for one statement or a comparison of several."""

    def run(*statements, setup=""):
        measure = tc.bench if len(statements) == 1 else tc.compare
        record = measure(*statements, setup=setup, globals=names_for(setup, *statements), **request.param)
        return [code for code in codes(record) if code in UNTIMED]

    return run
