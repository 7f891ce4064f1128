"""Layers import one way, and the package offers what it promises."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import truecycles

PACKAGE = Path(truecycles.__file__).parent
LAYERS = [
    {"_core", "_deferred", "errors", "options", "text", "units"},
    {"cpu"},
    {"counters"},
    {"results"},
    {"stats"},
    {"targets"},
    {"sampling"},
    {"validity"},
    {"runners"},
    {"gate"},
    {"regions", "doctor"},
    {"report"},
    {"cli"},
    {"pytest_plugin", "ipython", "cpuinfo", "records", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
MODULES = sorted(
    path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"
)


def imported_layers(path):
    """Also for imports inside functions, and for public names reached through the package."""
    dotted = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            dotted += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            dotted += [f"{node.module}.{alias.name}" for alias in node.names]
    names = {name.split(".")[1] for name in dotted if name.startswith("truecycles.")}
    return {truecycles._HOMES.get(name, name).split(".")[0] for name in names} & RANK.keys()


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_a_module_imports_only_from_its_own_layer_and_those_below(module):
    own = RANK[module.parts[0].removesuffix(".py")]
    seam = ["report"] if module == Path("results/records.py") else []  # records print themselves
    assert [name for name in imported_layers(PACKAGE / module) if RANK[name] > own] == seam


@pytest.mark.parametrize("name", truecycles.__all__)
def test_a_public_name_loads_and_is_documented(name):
    assert getattr(truecycles, name).__doc__


def test_type_checkers_see_every_lazy_name():
    tree = ast.parse((PACKAGE / "__init__.py").read_bytes())
    typed = {
        alias.name: node.module.removeprefix("truecycles.")
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.name in truecycles._HOMES
    }
    assert typed == truecycles._HOMES


STAND_INS = {
    "signature": "assert 'budget' in inspect.signature(bench).parameters",
    "help": "assert 'budget: seconds' in pydoc.render_doc(bench, renderer=pydoc.plaintext)",
    "pickle": "assert pickle.loads(pickle.dumps(tick_hz))() == tick_hz()",
    "replaced": "tick_hz(); assert inspect.isfunction(truecycles.tick_hz)",
    "instance": "assert isinstance(Counters('page-faults'), Counters) and not isinstance(1, Counters | None)",
    "subclass": "class Own(Counters): pass\nassert issubclass(Own, Counters)",
    "mock": "with mock.patch('truecycles.tick_hz', list): tick_hz(); assert truecycles.tick_hz is list",
}


@pytest.mark.parametrize("use", STAND_INS)
def test_a_name_imported_before_its_first_use_acts_as_the_real_one(use):
    code = "import inspect, pickle, pydoc, truecycles; from unittest import mock; from truecycles import *\n"
    run = subprocess.run([sys.executable, "-c", code + STAND_INS[use]], capture_output=True, check=False)
    assert run.returncode == 0, run.stderr.decode()


def test_the_interpreter_can_specialise_lookups_in_the_package():
    assert type(truecycles) is type(sys)
    assert "__getattr__" not in vars(truecycles)
