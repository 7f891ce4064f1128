"""Libraries that queue work on a device. None is imported here, and none is made to start its device."""

import functools
import sys
from collections.abc import Callable
from typing import Any

Wait = Callable[[], object]


def cuda_waits() -> list[Wait]:
    """One for each CUDA device in use: torch's, and CuPy's current one. Each covers every stream."""
    waits: list[Wait] = []
    if (cuda := _loaded("torch", "cuda")) and cuda.is_initialized():
        count = cuda.device_count()
        used = [device for device in range(count) if count == 1 or _torch_uses(device)]
        waits += [functools.partial(cuda.synchronize, device) for device in used]
    if cuda := _loaded("cupy", "cuda"):
        try:
            if cuda.driver.ctxGetCurrent():
                waits.append(cuda.runtime.deviceSynchronize)
        except RuntimeError:  # there is no driver, or nothing has started it
            pass
    return waits


def jax_arrays() -> list[Any] | None:
    """The arrays that are alive, or None if JAX has not started."""
    started = getattr(sys.modules.get("jax._src.xla_bridge"), "backends_are_initialized", None)
    return sys.modules["jax"].live_arrays() if started and started() else None


def jax_pending() -> list[Any]:
    """Arrays that are ready once all of JAX's work is done.

    A device computes in order, so one more computation on each stands for results that were dropped.
    """
    with sys.modules["jax"].disable_jit(False):
        markers = [step() for step in _jax_markers()]
    return [array for array in [*(jax_arrays() or ()), *markers] if not array.is_ready()]


def wait_for_jax() -> None:
    for array in jax_pending():
        array.block_until_ready()


def is_from_jax(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in ("jax", "jaxlib")


def _torch_uses(device: int) -> bool:
    torch = sys.modules["torch"]
    try:
        return bool(torch.cuda.memory_reserved(device))
    except RuntimeError:  # a pluggable allocator keeps no figures
        return bool(torch._C._cuda_hasPrimaryContext(device))


@functools.cache
def _jax_markers() -> list[Callable[[], Any]]:
    """They are compiled on another thread, where the user's mesh and guards are not in force."""
    from concurrent.futures import ThreadPoolExecutor

    jax = sys.modules["jax"]

    def compiled(device: object) -> Callable[[], Any]:
        with jax.disable_jit(False), jax.transfer_guard("allow"):
            seed = jax.device_put(True, device)
            step = functools.partial(jax.jit(lambda seed: ~seed).lower(seed).compile(), seed)
            step().block_until_ready()
        return step

    with ThreadPoolExecutor(1) as thread:
        return list(thread.map(compiled, jax.local_devices()))


def _loaded(package: str, name: str) -> Any:
    return getattr(sys.modules.get(package), name, None)
