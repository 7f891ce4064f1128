"""A worker waits for its turns while a test's event loop is running."""

import pytest

SUITE = """
    import anyio
    import library
    import pytest

    @pytest.mark.anyio
    @pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
    async def test_work(benchmark, anyio_backend):
        send, receive = anyio.create_memory_object_stream()

        async def feed():
            while True:
                await send.send(1)

        async def work():
            await receive.receive()
            library.work()

        async with send, receive, anyio.create_task_group() as tasks:
            tasks.start_soon(feed)
            await benchmark(work)
            tasks.cancel_scope.cancel()
"""


def test_a_benchmark_on_its_tests_own_loop_is_judged(repository, gate):
    for name in "anyio", "trio", "greenlet":
        pytest.importorskip(name)
    repository.write("pytest.ini", "[pytest]\naddopts = -p anyio.pytest_plugin\n")
    repository.write("tests/test_speed.py", SUITE)
    repository.commit()
    repository.write("src/library/__init__.py", "def work():\n    machine.spend(150_000)\n")
    status, findings = gate()
    ratios = [finding["ratio"] for finding in findings.values()]
    assert (status, ratios) == (1, pytest.approx([1.5, 1.5], abs=1e-3))
