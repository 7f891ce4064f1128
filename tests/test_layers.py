"""Layers import one way, files never in a circle, and the package offers what it promises."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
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
    {"analysis"},
    {"workers"},
    {"trials"},
    {"runners"},
    {"gate"},
    {"regions", "doctor"},
    {"report"},
    {"cli"},
    {"pytest_plugin", "ipython", "cpuinfo", "records", "__main__"},
]
RANK = {name: rank for rank, layer in enumerate(LAYERS) for name in layer}
# The package's own __init__.py only lends names, so a name reached through it counts for its home.
MODULES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(PACKAGE.rglob("*.py"))
    if path != PACKAGE / "__init__.py"
}
SEAM = re.compile(r"# seam\b")


def module_of(dotted):
    """The module that holds a name such as truecycles.cpu.live.describe, or None."""
    package, _, name = dotted.partition(".")
    name = truecycles._HOMES.get(name, name)
    while name and name not in MODULES:
        name = name.rpartition(".")[0]
    return name if name and package == "truecycles" else None


def named_in(string, module):
    """What a string launches or imports: by name, as a script, or by a prefix that an f-string completes."""
    for name, prefix in re.findall(r"(?:^|(?:-m|-p|import|from) )(truecycles(?:\.\w+)+)(\.$)?", string):
        if prefix:
            yield from (f"truecycles.{m}" for m in MODULES if f"truecycles.{m}".startswith(f"{name}."))
        elif not f"truecycles.{module}".startswith(f"{name}."):  # its own package, for a data file
            yield name
    if string.endswith(".py"):
        script = MODULES[module].parent / string
        yield from (f"truecycles.{name}" for name, path in MODULES.items() if path == script)


def used_by(module, source=None):
    """The modules that one reaches, also inside functions, for type checkers and by a string."""
    source = source or MODULES[module].read_text(encoding="utf-8")
    lines, nodes = source.split("\n"), list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    dotted = []
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            if module == "results.records" and any(
                map(SEAM.search, lines[node.lineno - 1 : node.end_lineno])
            ):
                continue  # records print and save themselves
            assert not getattr(node, "level", 0), "imports are absolute"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            dotted += [prefix + alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "truecycles":
            dotted.append(f"truecycles.{node.attr}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            dotted += named_in(node.value, module)
    return set(map(module_of, dotted)) - {None, module}


def c_graph(files):
    """For each C file, taken with its header, those that it includes or whose definitions it uses."""
    files = {name: re.sub(r"/\*.*?\*/", "", text, flags=re.S) for name, text in files.items()}
    homes = {
        symbol: Path(name).stem
        for name, text in files.items()
        if name.endswith(".c")
        for symbol in re.findall(
            r"^(?!static|extern|typedef)\w[\w *]*\b(\w+)(?:\([^;{]*\)\s*\{| = )", text, re.M
        )
    }
    graph = defaultdict(set)
    for name, text in files.items():
        without_declarations = re.sub(r"^\w[^=(){};\n]*(\([^;{]*\))?;$", "", text, flags=re.M)
        used = {homes[word] for word in re.findall(r"\w+", without_declarations) if word in homes}
        graph[Path(name).stem] |= {*used, *re.findall(r'#include "(\w+)\.h"', text)} - {Path(name).stem}
    return graph


def circle_in(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


@pytest.mark.parametrize("module", MODULES)
def test_a_module_uses_only_its_own_layer_and_those_below(module):
    own = RANK[module.partition(".")[0]]
    assert sorted(name for name in used_by(module) if RANK[name.partition(".")[0]] > own) == []


def test_python_files_never_use_each_other_in_a_circle():
    assert circle_in({module: used_by(module) for module in MODULES}) is None


@pytest.mark.skipif(not (PACKAGE / "_native").is_dir(), reason="an installed copy has no C source")
def test_c_files_never_use_each_other_in_a_circle():
    graph = c_graph({path.name: path.read_text(encoding="utf-8") for path in PACKAGE.glob("*/*.[ch]")})
    assert {"gauge", "region"} <= graph["module"]
    assert circle_in(graph) is None


@pytest.mark.parametrize(
    "source",
    [
        "def lazy():\n    import truecycles.cpu.live",
        "if TYPE_CHECKING:\n    from truecycles.cpu.live import describe",
        "from truecycles.cpu import live  # seam",
        "run([python, '-m', 'truecycles.cpu.live'])",
        "run('python -m truecycles.cpu.live')",
        "import_module(f'truecycles.cpu.{name}')",
        "run([python, folder / 'live.py'])",
    ],
)
def test_no_way_to_reach_a_module_goes_unseen(source):
    assert "cpu.live" in used_by("cpu.facts", source)


def test_a_circle_of_c_calls_is_seen_without_an_include():
    files = {"a.c": "int a(void) { return b(); }", "b.c": "int b(void)\n{\n    return a();\n}"}
    assert circle_in(c_graph(files)) in ("a -> b -> a", "b -> a -> b")


def test_only_records_has_a_seam():
    marked = {module for module, path in MODULES.items() if SEAM.search(path.read_text(encoding="utf-8"))}
    assert marked <= {"results.records"}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in [*MODULES.values(), *PACKAGE.glob("*.pyi")]:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(PACKAGE)))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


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
