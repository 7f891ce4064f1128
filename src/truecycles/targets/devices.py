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
        used = [device for device in range(count) if count == 1 or cuda.memory_reserved(device)]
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
    step, seeds = _jax_markers()
    return [array for array in [*(jax_arrays() or ()), *map(step, seeds)] if not array.is_ready()]


def wait_for_jax() -> None:
    for array in jax_pending():
        array.block_until_ready()


def is_from_jax(value: object) -> bool:
    return str(type(value).__module__).partition(".")[0] in ("jax", "jaxlib")


@functools.cache
def _jax_markers() -> tuple[Callable[[Any], Any], list[Any]]:
    jax = sys.modules["jax"]
    step, seeds = jax.jit(lambda seed: ~seed), [jax.device_put(True, on) for on in jax.local_devices()]
    jax.block_until_ready([step(seed) for seed in seeds])
    return step, seeds


def _loaded(package: str, name: str) -> Any:
    return getattr(sys.modules.get(package), name, None)
