"""Pieces of the small repositories that the gate's tests make."""

import shutil
import sysconfig

import pytest

EXTENSION = """
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_fast"};
PyMODINIT_FUNC PyInit__fast(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "CYCLES", %d);
    return module;
}
"""
WITH_FALLBACK = """
try:
    from library._fast import CYCLES
except ImportError:
    CYCLES = 2_000_000

def work():
    machine.spend(CYCLES)
"""
COMPILE = f"cc -shared -fPIC -I{sysconfig.get_path('include')} {{0}}/_fast.c -o {{0}}/_fast.so"
PYPROJECT = """
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
"""
BACKEND = f"""
import pathlib, subprocess, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    package, needs = next(pathlib.Path().glob("**/library")), pathlib.Path("needs.txt")
    if (package / "_fast.c").exists():
        subprocess.run({COMPILE!r}.format(package), shell=True, check=True)
    version = subprocess.check_output(["git", "describe", "--tags", "--always"], text=True).strip()
    with zipfile.ZipFile(f"{{folder}}/library-1-py3-none-any.whl", "w") as wheel:
        for file in *package.glob("*.py"), *package.glob("*.so"):
            wheel.write(file, f"library/{{file.name}}")
        wheel.writestr("library/version.py", f"VERSION = {{version!r}}")
        metadata = "Metadata-Version: 2.1\\nName: library\\nVersion: 1\\nProvides-Extra: test\\n"
        metadata += needs.read_text() if needs.exists() else ""
        wheel.writestr("library-1.dist-info/METADATA", metadata)
        wheel.writestr("library-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true")
        wheel.writestr("library-1.dist-info/RECORD", "")
    return "library-1-py3-none-any.whl"
"""
"""A build backend that needs no index."""


def work(cycles):
    return f"def work():\n    machine.spend({cycles:_})\n"


def verdicts(findings):
    return {name: finding["verdict"] for name, finding in findings.items()}


def snapshot(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def add_extension(repository, package="src/library"):
    """Commits a C extension with a fallback, then makes the C 9.6 times slower."""
    if not shutil.which("cc") or sysconfig.get_platform().startswith("macosx"):
        pytest.skip("needs a C compiler that links ELF libraries")
    repository.write(f"{package}/__init__.py", WITH_FALLBACK)
    repository.write(f"{package}/_fast.c", EXTENSION % 100_000)
    repository.write(".gitignore", "*.so\n")
    repository.commit()
    repository.write(f"{package}/_fast.c", EXTENSION % 960_000)
