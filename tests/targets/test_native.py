import array
import ctypes
import gc
import os
import shutil
import signal
import subprocess
import sys
import weakref
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_double, c_float, c_int, c_int8, c_uint64, c_void_p

import pytest
from support.scripted import codes

import truecycles as tc


def recorder(*types, returns=None, value=None):
    """A C function pointer that notes its arguments."""
    calls = []
    return CFUNCTYPE(returns, *types)(lambda *args: calls.append(args) or value), calls


@pytest.mark.parametrize(
    ("types", "args"),
    [
        ((), ()),
        ((c_int8, c_uint64, c_bool), (-128, 2**64 - 1, True)),
        ((c_double, c_int, c_float, c_int, c_double, c_float), (1.5, -2, 0.25, 4, -8.0, 3)),
        ((c_int,) * 8, tuple(range(-4, 4))),
        ((c_float,) * 8, tuple(n / 2 for n in range(8))),
        ((c_char_p, c_void_p), (b"text", 4096)),
    ],
)
def test_arguments_arrive_as_declared(types, args):
    function, calls = recorder(*types)
    assert tc.bench(tc.native(function, *args), rounds=2, batch=3).calls == 6
    assert calls == [args] * 6


@pytest.mark.parametrize("make", [lambda v: array.array("d", v), lambda v: (c_double * 2)(*v)])
def test_a_buffer_is_passed_by_address(make):
    seen = []
    function = CFUNCTYPE(None, POINTER(c_double))(lambda data: seen.append(data[1]))
    tc.bench(tc.native(function, make([1.0, 2.5])), rounds=1)
    assert seen == [2.5]


def test_a_buffer_is_kept_alive_and_in_place():
    data = array.array("b", [1])
    alive, target = weakref.ref(data), tc.native(recorder(c_void_p)[0], data)
    with pytest.raises(BufferError):
        data.extend([0] * 1000)
    del data
    gc.collect()
    assert alive() is not None
    assert repr(target) == "<native native function(array)>"


class Pair(ctypes.Structure):
    _fields_ = [("a", c_int), ("b", c_int)]


@pytest.mark.parametrize(
    ("types", "args", "error", "message"),
    [
        ((c_int,), (), TypeError, "takes 1 arguments, not 0"),
        ((c_int,), (1.5,), TypeError, "argument 1 .* expected c_int"),
        ((c_int8,), (128,), OverflowError, "does not fit"),
        ((c_uint64,), (-1,), OverflowError, "does not fit"),
        ((c_float,), (1e300,), OverflowError, "too large"),
        ((c_double,), ("1",), TypeError, "expected c_double"),
        ((c_void_p,), (None,), ValueError, "null pointer"),
        ((c_void_p,), (0,), ValueError, "null pointer"),
        ((POINTER(c_int),), (POINTER(c_int)(),), ValueError, "null pointer"),
        ((POINTER(c_int),), (1234,), TypeError, "expected LP_c_int"),
        ((POINTER(c_int),), (ctypes.pointer(c_double()),), TypeError, "expected LP_c_int"),
        ((POINTER(c_double),), (array.array("f", [1]),), TypeError, "buffer of c_double"),
        ((POINTER(c_double),), (array.array("q", [1]),), TypeError, "buffer of c_double"),
        ((POINTER(Pair),), (b"12345678",), TypeError, "Pair"),
        ((c_void_p,), (memoryview(b"abcd")[::2],), ValueError, "not C-contiguous"),
        ((c_void_p,), ([1],), TypeError, "not list"),
        ((c_char_p,), ("text",), TypeError, "not str"),
        ((Pair,), (Pair(),), TypeError, "not Pair"),
        ((c_int,) * 9, (0,) * 9, TypeError, "at most 8"),
    ],
)
def test_a_wrong_argument_raises_before_any_call(types, args, error, message):
    function, calls = recorder(*types)
    with pytest.raises(error, match=message):
        tc.native(function, *args)
    assert calls == []


@pytest.mark.parametrize(
    ("function", "error"),
    [(len, TypeError), (4096, TypeError), (CFUNCTYPE(None)(), ValueError), (CFUNCTYPE(Pair)(8), TypeError)],
)
def test_what_cannot_be_called_is_refused(function, error):
    with pytest.raises(error):
        tc.native(function)


def test_without_argtypes_a_float_is_ambiguous():
    with pytest.raises(TypeError, match="argtypes"):
        tc.native(ctypes.pythonapi["PyFloat_FromDouble"], 1.0)


def test_fresh_is_refused_for_a_c_function():
    with pytest.raises(tc.InputError, match="fresh"):
        tc.bench(tc.native(recorder()[0]), fresh=list)


@pytest.mark.parametrize(
    ("returns", "values"), [(c_int8, (-1, 1)), (c_float, (0.5, 2.0)), (c_double, (0.5, 2.0))]
)
def test_returned_values_are_compared(returns, values):
    first, again, other = (tc.native(recorder(returns=returns, value=v)[0]) for v in (values[0], *values))
    results = tc.compare(first, again, other, budget=0.001).results
    assert ["results-differ" in codes(result) for result in results] == [False, False, True]


def test_a_sweep_calls_a_c_function_with_each_input():
    function, calls = recorder(c_int, c_double)
    tc.sweep(function, lambda n: (n, n / 2), [1, 3], rounds=2)
    assert sorted(calls) == [(1, 0.5), (1, 0.5), (3, 1.5), (3, 1.5)]


def test_numpy_arrays_are_checked_by_ndpointer():
    numpy = pytest.importorskip("numpy")
    function = CFUNCTYPE(None, numpy.ctypeslib.ndpointer(numpy.float64, ndim=1))(8)
    assert "ndarray" in tc.native(function, numpy.ones(2)).name
    with pytest.raises(TypeError, match="float64"):
        tc.native(function, numpy.ones(2, numpy.float32))


def test_cffi_functions():
    ffi, seen = pytest.importorskip("cffi").FFI(), []
    function = ffi.callback(
        "int(unsigned char, float, double *)", lambda a, b, c: seen.append((a, b, c[0])) or 0
    )
    for data in ffi.new("double[]", [7]), array.array("d", [7]):
        tc.bench(tc.native(function, 255, 0.5, data), rounds=1)
    assert seen == [(255, 0.5, 7.0)] * 2
    for error, args in [
        (OverflowError, (256, 0.5, ffi.new("double *"))),
        (TypeError, (1, 0.5, ffi.new("int[2]"))),
        (ValueError, (1, 0.5, ffi.NULL)),
    ]:
        with pytest.raises(error):
            tc.native(function, *args)
    with pytest.raises(TypeError, match="variadic"):
        tc.native(ffi.cast("int(*)(char *, ...)", 8), b"x")


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_functions_of_a_compiled_cffi_module(tmp_path, monkeypatch):
    pytest.importorskip("setuptools")
    builder = pytest.importorskip("cffi").FFI()
    builder.cdef("void bump(int *);")
    builder.set_source("_bump", "void bump(int *p) { ++*p; }")
    builder.compile(str(tmp_path))
    monkeypatch.syspath_prepend(tmp_path)
    count = array.array("i", [0])
    tc.bench(tc.native(__import__("_bump").lib.bump, count), rounds=5)
    assert count[0] == 5


def test_numba_cfuncs():
    numba = pytest.importorskip("numba")

    @numba.cfunc("void(CPointer(float64), float64)")
    def add_to(total, amount):
        total[0] += amount

    total = array.array("d", [1])
    assert "mutated-input" in codes(tc.bench(tc.native(add_to, total, 0.5), rounds=4))
    assert total[0] == 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("overlap", [False, True])
def test_ctrl_c_stops_a_c_loop(overlap):
    code = f"""if True:
        import ctypes, gc, os, signal, truecycles as tc
        signal.signal(signal.SIGINT, signal.default_int_handler)
        target = tc.native(ctypes.CDLL(None).kill, os.getpid(), {signal.SIGINT:d}, overlap={overlap})
        try:
            tc.bench(target, rounds=1, batch=10**15)
        except KeyboardInterrupt:
            print(gc.isenabled())
    """
    assert subprocess.check_output([sys.executable, "-c", code], timeout=120, text=True) == "True\n"
