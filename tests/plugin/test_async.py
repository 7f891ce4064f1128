"""Coroutines run on the test's own loop."""

import pytest

ASYNCIO_SUITE = """
    import asyncio
    import pytest
    import pytest_asyncio

    @pytest_asyncio.fixture
    async def ask():
        questions, answers = asyncio.Queue(), asyncio.Queue()

        async def serve():
            while True:
                answers.put_nowait(2 * await questions.get())

        async def ask(number=4):
            assert asyncio.get_running_loop() is server.get_loop()
            machine.spend(9e5)
            questions.put_nowait(number)
            return await answers.get()

        server = asyncio.create_task(serve())
        yield ask
        server.cancel()

    @pytest.mark.asyncio
    async def test_awaited(benchmark, ask):
        assert await benchmark(ask, number=3) == 6
        assert benchmark.disabled or benchmark.result.cycles.median == pytest.approx(9e5, rel=1e-3)

    @pytest.mark.asyncio
    async def test_not_awaited(benchmark, ask):
        assert benchmark(ask, 3) == 6
        assert await ask(5) == 10

    def test_not_async(benchmark, ask):
        assert benchmark(ask, 3) == 6

    @pytest.mark.asyncio
    async def test_pedantic(benchmark, ask):
        assert await benchmark.pedantic(ask, setup=lambda: ((1,), {}), rounds=3) == 2

    @pytest.mark.asyncio
    async def test_bench_and_compare(benchmark, ask):
        assert (await benchmark.bench(*["await ask()"], globals={"ask": ask})).calls > 0
        assert (await benchmark.compare(ask, ask)).changes[0].ratio == pytest.approx(1, rel=1e-3)

    @pytest.mark.asyncio
    async def test_plain_function(benchmark):
        def work():
            machine.spend(9e5)
            return asyncio.current_task()

        assert benchmark(work) is asyncio.current_task()

    @pytest.mark.asyncio
    async def test_beside_other_callbacks(benchmark, ask):
        async def measure():
            return await benchmark(ask)

        assert await asyncio.gather(measure(), asyncio.sleep(0, 1), asyncio.sleep(0, 2)) == [8, 1, 2]

    @pytest.mark.asyncio
    async def test_timeout(benchmark):
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01):
                await benchmark(asyncio.Event().wait)
        await asyncio.sleep(0)
"""

ANYIO_SUITE = """
    import anyio
    import pytest

    pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])]

    async def test_a_stream(benchmark):
        send, receive = anyio.create_memory_object_stream()

        async def count():
            while True:
                await send.send(7)

        async def take():
            machine.spend(9e5)
            return await receive.receive()

        async with send, receive, anyio.create_task_group() as tasks:
            tasks.start_soon(count)
            assert await benchmark(take) == 7
            tasks.cancel_scope.cancel()
        assert benchmark.disabled or benchmark.result.cycles.median == pytest.approx(9e5, rel=1e-3)

    async def test_an_error(benchmark):
        async def fail():
            await anyio.sleep(0)
            raise KeyError

        with pytest.raises(KeyError):
            await benchmark(fail)
"""

FLAGS = pytest.mark.parametrize("flag", ["--benchmark-max-time=0.01", "--benchmark-disable"])


@FLAGS
def test_under_pytest_asyncio(project, flag):
    pytest.importorskip("pytest_asyncio")
    project.write("test_a.py", ASYNCIO_SUITE)
    scope = "asyncio_default_fixture_loop_scope=function"
    run = project.pytest(flag, "-o", scope, plugins=("truecycles", "pytest_asyncio.plugin"))
    assert "8 passed" in run.stdout, run.stdout


@FLAGS
def test_under_anyio(project, flag):
    for name in "anyio", "trio", "greenlet":
        pytest.importorskip(name)
    project.write("test_a.py", ANYIO_SUITE)
    run = project.pytest(flag, plugins=("truecycles", "anyio.pytest_plugin"))
    assert "4 passed" in run.stdout, run.stdout
