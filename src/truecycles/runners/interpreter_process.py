"""Times some code once, in a new interpreter. It runs as a script, and loads no module that timeit doesn't.

An import is what such code most often does, and a module that is loaded already would cost it nothing.
"""

import _imp
import gc
import marshal
import sys
import timeit

_STEPS = """
def inner(_it, _timer{init}):
    {setup}
    yield
    for _i in _it:
        {stmt}
        pass
    yield
"""


def main(order_file: str, answer_file: str) -> None:
    with open(order_file, "rb") as file:
        statement, setup, number, collects, probe_loops, library, sys.path[:] = marshal.load(file)
    del sys.argv[1:]
    machinery = sys.modules["_frozen_importlib"]
    core = _imp.create_dynamic(machinery.ModuleSpec("truecycles._core", None, origin=library))
    _imp.exec_dynamic(core)
    try:
        schedule = open("/proc/thread-self/schedstat", "rb", buffering=0)  # noqa: SIM115 (until the exit)
        schedstat = schedule.fileno()
    except OSError:
        schedstat = -1

    def read(statement: str, setup: str) -> tuple[int, ...]:
        template, timeit.template = timeit.template, _STEPS  # type: ignore[attr-defined]
        timer = timeit.Timer(statement, setup)
        timeit.template = template  # type: ignore[attr-defined]
        steps = timer.inner(range(number), None)  # type: ignore[attr-defined]
        try:
            next(steps)
            if not collects:
                gc.disable()
            return tuple(core.sample(next, (steps,), probe_loops, None, True, schedstat)[1])
        except BaseException:  # noqa: BLE001 (even an exit leaves it untimed)
            timer.print_exc()
            sys.exit(1)
        finally:
            gc.enable()

    empties = [read("pass", "pass") for _ in range(2)]
    work = read(statement, setup)
    with open(answer_file, "wb") as answer:
        marshal.dump((work, empties[-1]), answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
