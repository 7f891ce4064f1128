"""The magics, in a real IPython kernel on the scripted machine."""

import json
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import pytest

import truecycles as tc

pytest.importorskip("ipykernel")

from jupyter_client import KernelManager

_START = f"""
import asyncio, sys, pytest
sys.path.insert(0, {str(Path(__file__).parent)!r})
from support.scripted import ScriptedMachine
spend = ScriptedMachine().install(pytest.MonkeyPatch()).spend
n = 30_000
%load_ext truecycles
"""


class Output(NamedTuple):
    status: str
    error: str
    """The exception's name."""
    text: str
    html: str


class Notebook:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()

    def run(self, code, on_message=lambda content: None):
        text, html = [], []

        def collect(message):
            content = message["content"]
            data = content.get("data", {})
            text.extend([content.get("text", ""), data.get("text/plain", ""), *content.get("traceback", [])])
            html.append(data.get("text/html", ""))
            on_message(content)

        reply = self.client.execute_interactive(code, output_hook=collect, timeout=120, stop_on_error=False)
        status, error = reply["content"]["status"], reply["content"].get("ename", "")
        return Output(status, error, "\n".join(filter(None, text)), "".join(html))

    def value(self, expression):
        return json.loads(self.run(f"print(__import__('json').dumps({expression}))").text)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(connection_file=str(folder / "kernel.json"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder), "PYTHON_COLORS": "0"})
    notebook = Notebook(manager)
    try:
        notebook.client.start_channels()
        notebook.client.wait_for_ready(timeout=120)
        assert notebook.run(_START) == ("ok", "", "", "")
        yield notebook
    finally:
        notebook.client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_line_is_measured_with_the_notebooks_variables(notebook):
    output = notebook.run("%cycles --budget 0.01 spend(n)")
    cells = [cell.strip() for cell in output.text.splitlines()[2].split("|")]
    assert cells[1:5] == ["`spend(n)`", "10.0 µs", "30,000", "28,800 to 31,200"]
    assert "<td>30,000</td>" in output.html
    assert output.html.count("<table>") == 1
    assert "estimated at 3.00 GHz" in output.html


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("-s 'm = 2 * n' --per 2 spend(m)", "spend(m)"),
        ("""-s "m = len('a b')" --gc spend(m * 10_000)""", "spend(m * 10_000)"),
        ("""{n: f"{n} $n", 'it\\'s': spend(n)}""", """{n: f"{n} $n", 'it\\'s': spend(n)}"""),
        ("-n * (spend(n) or 1)", "-n * (spend(n) or 1)"),
        ("-s s=1 -- -s * (spend(n) or 1)", "-s * (spend(n) or 1)"),
        ("'spend(n)'", "spend(n)"),
        ("--fresh='x = [n]' spend(x.pop())", "spend(x.pop())"),
    ],
)
def test_code_after_the_options_is_taken_as_typed(notebook, line, name):
    assert notebook.run(f"r = %cycles -o --budget 0.01 {line}").status == "ok"
    assert notebook.value("[r.name, r.cycles.median]") == [name, pytest.approx(30_000, rel=1e-3)]


@pytest.mark.parametrize(
    "code",
    [
        """%cycles -v c --budget 0.01 -s m=45000 "spend(n)" 'spend(m)'""",
        "%%cycles -v c --budget 0.01 m = 45_000\nspend(n)\n# VS\nfor _ in range(3):\n    spend(m / 3)\n",
    ],
)
def test_rivals_are_compared(notebook, code):
    assert "is <strong>slower</strong>: +50.00% in time" in notebook.run(code).html
    assert notebook.value("c.changes[0].ratio") == pytest.approx(1.5, rel=1e-3)


def test_explain_names_the_function_that_a_cell_defined(notebook):
    notebook.run("def spin():\n    spend(100 * n)\n    for _ in range(50_000): pass")
    output = notebook.run("%cycles --explain --budget 0.3 -v explained spin()")
    assert output.status == "ok", output.text
    assert "own time" in output.html
    assert notebook.value("explained.profile.functions[0].name") == "spin"


def test_a_race(notebook):
    cell = "%%cycles --budget 0.1 --sweep k=300,3k\nspend(60 * k)\n# vs\nspend(30_000 + 30 * k)"
    assert "(between 300 and 3,000)" in notebook.run(cell).html


def test_a_sweep(notebook):
    assert (
        "3.00 cycles per element" in notebook.run("%cycles --budget 0.02 --sweep k=1k..8k spend(3 * k)").html
    )


def test_the_notebooks_variables_are_not_rebound(notebook):
    assert notebook.run("%%cycles --budget 0.01 made = 1\nn = 5_000\nspend(n)").status == "ok"
    assert notebook.value("[n, 'made' in globals()]") == [30_000, False]


def test_a_function_sees_its_locals(notebook):
    notebook.run("def cost(k):\n    r = %cycles -o --budget 0.01 spend(k)\n    return r\nr = cost(6000)")
    assert notebook.value("r.cycles.median") == pytest.approx(6000, rel=1e-3)


def test_await_works_inside_the_running_loop(notebook):
    output = notebook.run(
        "async def work():\n    await asyncio.sleep(0)\n    spend(n)\n"
        "await work()\nloop = asyncio.get_running_loop()\n"
        "r = %cycles -o --budget 0.01 -s 'await work()' await work()\n"
        "await work()\nassert asyncio.get_running_loop() is loop"
    )
    assert output.status == "ok", output.text
    assert notebook.value("[r.cycles.median, r.warnings]") == [pytest.approx(30_000, rel=1e-3), []]


@pytest.mark.parametrize(
    ("code", "error", "line"),
    [
        ("%cycles 1 / 0", "ZeroDivisionError", "1 / 0"),
        ("%cycles -s 'import nowhere' pass", "ModuleNotFoundError", "import nowhere"),
        ("%%cycles\nawait asyncio.sleep(0)\nmissing()", "NameError", "missing()"),
        ("%cycles spend(n", "SyntaxError", "spend(n"),
    ],
)
def test_an_error_is_the_users_own(notebook, code, error, line):
    output = notebook.run(code)
    assert (output.status, output.error) == ("error", error)
    assert line in output.text
    assert str(Path(tc.__file__).parent / "measure") not in output.text


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%cycles", "there is no statement"),
        ("%%cycles\npass\n# vs\n", "no statement to measure beside a `# vs`"),
        ("%cycles --bugdet 1 pass", "there is no option --bugdet"),
        ("%cycles -n 10 -r 3 pass", "there is no option -n"),
        ("%cycles --budget", "--budget needs a value"),
        ("%cycles --budget -1 pass", "budget must be between"),
        ("%cycles -s 'x = 1 pass", "no closing quotation mark"),
        ("%cycles -v 1a pass", "not a variable's name"),
        ("%cycles --save nowhere/r.json pass", "there is no folder nowhere"),
    ],
)
def test_bad_usage_gets_one_line(notebook, code, message):
    output = notebook.run(code)
    assert (output.status, len(output.text.splitlines())) == ("error", 1)
    assert message in output.text


def test_help_lists_the_options(notebook):
    assert "--processes N" in notebook.run("%cycles --help").text


def test_json_and_save_keep_the_same_record(notebook, tmp_path):
    output = notebook.run(f"%cycles --budget 0.01 --json --save '{tmp_path / 'r.json'}' spend(n)")
    assert output.text.replace("\n", "") == (tmp_path / "r.json").read_text().strip()


def test_new_processes_measure_a_self_contained_statement(notebook):
    notebook.run("r = %cycles -o --processes 2 --rounds 3 -s 'k = 50' sum(range(k))")
    assert notebook.value("len(r.parts)") == 2


@pytest.mark.parametrize("wait", ["__import__('time').sleep(100)", "await asyncio.sleep(100)"])
def test_an_interrupt_stops_the_measurement_and_leaves_the_kernel_usable(notebook, wait):
    def interrupt(content):
        if content.get("text", "").startswith("go"):
            time.sleep(0.1)
            notebook.manager.interrupt_kernel()

    assert notebook.run(f"%cycles print('go', flush=True); {wait}", interrupt).error == "KeyboardInterrupt"
    assert notebook.value("__import__('gc').isenabled()")


def test_every_kind_of_record_has_an_html_repr_in_which_names_stay_text(notebook):
    notebook.run("import truecycles as tc\nfrom support.saved import FILES, MARKUP, with_text")
    suite = notebook.run("tc.load(FILES['suite'])").html
    assert (suite.count("<table>"), "3.00 cycles per element" in suite) == (3, True)
    html = notebook.run("with_text(MARKUP)").html
    assert "&lt;script&gt;" in html
    assert not any(part in html for part in ("<script", "<img", "\x1b"))
