"""Work that a call only queues is waited for, or named."""

import asyncio
import ctypes
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import Future
from importlib.util import find_spec
from types import SimpleNamespace

import pytest
from support.scripted import codes
from support.targets import run, target_of

import truecycles as tc


class Queue:
    """Each job takes 30 µs, and asking takes 10 µs even when there is none."""

    def __init__(self, machine):
        self.machine, self.jobs = machine, 0

    def put(self, jobs=1):
        self.machine.spend(3000)
        self.jobs += jobs

    def drain(self, device=None):
        self.machine.sleep(10e-6 + 30e-6 * self.jobs)
        self.jobs = 0

    async def drain_later(self):
        await asyncio.sleep(0)
        self.drain()


@pytest.fixture
def queue(machine):
    return Queue(machine)


@pytest.mark.parametrize("exact", [{"budget": 0.1}, {"rounds": 3, "batch": 2}])
@pytest.mark.parametrize(
    "wait",
    ["queue.drain()", "await queue.drain_later()", "[held.drain() for _ in 'a']", "drain", "drain_later"],
)
def test_a_call_costs_its_queued_work_but_not_the_idle_wait(queue, wait, exact):
    wait = getattr(queue, wait, wait)
    result = tc.bench("held = queue; queue.put()", globals={"queue": queue}, wait=wait, **exact)
    assert result.seconds.mean == pytest.approx(31e-6, rel=2e-3)
    assert queue.jobs == 0


def test_compare_and_sweep_wait_too(queue):
    change = tc.compare(queue.put, lambda: queue.put(3), wait=queue.drain, budget=0.3).changes[0]
    assert (change.verdict, change.ratio) == ("slower", pytest.approx(91 / 31, rel=2e-3))
    for target in queue.put, "queue.put(x)":
        sweep = tc.sweep(target, int, [1, 3], wait="queue.drain()", globals={"queue": queue}, rounds=3)
        assert [result.seconds.mean for result in sweep.results] == pytest.approx([31e-6, 91e-6], rel=2e-3)


def test_a_c_function_is_waited_for(queue):
    put = ctypes.CFUNCTYPE(None)(queue.put)
    assert tc.bench(tc.native(put), wait=queue.drain, rounds=3).seconds.mean == pytest.approx(31e-6, rel=2e-3)


def test_an_error_in_wait_is_raised():
    with pytest.raises(SyntaxError):
        tc.bench("1", setup=pytest.fail, wait="1 +")
    with pytest.raises(ZeroDivisionError):
        tc.bench("1", wait="1 / 0")


def fake_cuda(package, queue, started):
    def context():
        if not started():
            raise RuntimeError("CUDA_ERROR_NOT_INITIALIZED")
        return 1

    if package == "torch":
        cuda = SimpleNamespace(is_initialized=started, device_count=lambda: 1, synchronize=queue.drain)
    else:
        runtime = SimpleNamespace(deviceSynchronize=queue.drain)
        cuda = SimpleNamespace(driver=SimpleNamespace(ctxGetCurrent=context), runtime=runtime)
    return SimpleNamespace(cuda=cuda)


@pytest.mark.parametrize("package", ["torch", "cupy"])
@pytest.mark.parametrize(("started", "seconds"), [(True, 31e-6), (False, 1e-6)])
def test_cuda_is_waited_for_once_a_call_has_started_it(queue, monkeypatch, package, started, seconds):
    monkeypatch.setitem(sys.modules, package, fake_cuda(package, queue, lambda: started and queue.jobs > 0))
    assert tc.bench(queue.put, budget=0.1).seconds.mean == pytest.approx(seconds, rel=2e-3)


def test_torch_with_a_pluggable_allocator_is_waited_for_on_the_devices_that_it_has_started(monkeypatch):
    def memory_reserved(device):
        raise RuntimeError("this allocator has no statistics")

    waited = []
    cuda = SimpleNamespace(is_initialized=lambda: True, device_count=lambda: 3, synchronize=waited.append)
    cuda.memory_reserved = memory_reserved
    inner = SimpleNamespace(_cuda_hasPrimaryContext=lambda device: device != 1)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, _C=inner))
    run(target_of("1").first_batch())
    assert set(waited) == {0, 2}


def test_a_target_that_queues_nothing_runs_in_its_bare_loop():
    target = target_of("y = [1]")
    run(target.first_batch())
    calls = target.batch(1), target.empty_batch(1)
    assert [call.function.__code__.co_filename for call in calls] == ["<statement>"] * 2
    assert (target.unwaited, target.shortest_batch) == (None, 0)


class Lazy:
    def is_ready(self):
        return False


def finished():
    future = Future()
    future.set_result(1)
    return future


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (Future, "an unfinished Future"),
        ("y = Future()", "an unfinished Future"),
        (lambda: {"jobs": [finished(), Future()]}, "an unfinished Future"),
        (Lazy, "an unfinished Lazy"),
        (threading.current_thread, "an unfinished _MainThread"),
        (finished, None),
        (threading.Thread, None),
        (threading.Event, None),
        (lambda: Future, None),
    ],
)
def test_a_handle_on_unfinished_work_is_named(code, expected):
    target = target_of(code, Future=Future)
    run(target.first_batch())
    assert target.unwaited == expected


def test_work_that_only_a_later_call_leaves_unfinished_is_named():
    target = target_of(iter([finished(), finished(), Future()]).__next__)
    run(target.first_batch())
    assert target.unwaited is None
    assert run(target.batch(2)) is None
    assert target.unwaited == "an unfinished Future"


@pytest.mark.parametrize(("wait", "expected"), [(None, ["not-waited"]), (list, [])])
def test_a_result_warns_of_unfinished_work_unless_it_is_told_how_to_wait(machine, wait, expected):
    def submit():
        machine.spend(3e4)
        return Future()

    assert codes(tc.bench(submit, wait=wait, budget=0.02)) == expected


JAX_CHECKS = """
    import jax, jax.numpy as jnp, numpy as np
    from jax._src import xla_bridge
    from support.targets import run, target_of

    def waits(code):
        target = target_of(code, **globals())
        run(target.first_batch())
        return target

    assert not waits("1").shortest_batch and not xla_bridge.backends_are_initialized()
    assert waits("jnp.ones(3)").shortest_batch

    done = []
    def note(value):
        done.append(1)
        return np.float32(0)

    a = jnp.ones((400, 400))
    last = jax.ShapeDtypeStruct((), "float32")
    product = jax.jit(lambda a: a @ a @ a)
    noted = jax.jit(lambda a: jax.pure_callback(note, last, product(a).sum()))
    def dropped():
        noted(a)

    for code in "noted(a)", "y = {'k': [noted(a)]}", "noted(a); 1", dropped, lambda: (noted(a), 1):
        done.clear()
        target = waits(code)
        assert len(done) == 1, code
        run(target.batch(3))
        assert (len(done), target.unwaited) == (4, None), code

    target = waits("y = product(a)")
    run(target.batch(3))
    assert target.leftovers()["y"].is_ready()
    assert not waits("sum([1])").shortest_batch
"""


MESH_CHECKS = """
    import contextlib, jax, jax.numpy as jnp
    from support.targets import run, target_of

    jax.config.update("jax_num_cpu_devices", 2)
    jax.set_mesh(jax.make_mesh((2,), ("x",)))
    a = jax.device_put(jnp.ones((400, 400)), jax.P("x"))
    for setting in jax.transfer_guard("disallow_explicit"), jax.disable_jit(), contextlib.nullcontext():
        with setting:
            target = target_of("y = jnp.sin(a)", **globals())
            run(target.first_batch())
            run(target.batch(3))
            assert target.shortest_batch and target.leftovers()["y"].is_ready()
            run((other := target_of("sum([1])")).first_batch())
            assert not other.shortest_batch
"""


@pytest.mark.parametrize("checks", [JAX_CHECKS, MESH_CHECKS], ids=["plain", "mesh"])
@pytest.mark.skipif(not find_spec("jax"), reason="needs JAX")
@pytest.mark.usefixtures("project")
def test_jax_is_waited_for_only_by_code_that_uses_it(checks):
    """In a process of its own, since JAX's threads would outlive the test."""
    command = [sys.executable, "-c", textwrap.dedent(checks)]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert outcome.returncode == 0, outcome.stderr
