import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.core.errors import Invalid, Overloaded
from undula.core.model import Model, Observer
from undula.core.work import Pace
from undula.serving.batcher import Batcher
from undula.serving.job import Job


def one_slice(items):
    return (yield items)


class Caller(Job):
    def __init__(self, batcher, work, counted=False):
        self.batcher, self.work, self.counted, self.future = batcher, work, counted, asyncio.Future()
        self.resume()

    def done(self, outcome):
        self.future.set_result(outcome)


class Doubler(Model):
    """Doubles numbers, fails on negative ones, and waits while `gate` is shut."""

    example = describe = None

    def __init__(self, max_queue=100, max_queue_seconds=100, cost=0.1):
        self.batches, self.gate, self.item_cost = [], threading.Event(), cost
        self.gate.set()
        self.pace, self.observer = Pace(), Observer()
        self.batcher = Batcher(self, max_queue, max_queue_seconds)

    def cost(self, item):
        return self.item_cost

    def run(self, items):
        self.gate.wait(30)
        self.batches.append(items)
        if min(items) < 0:
            raise ValueError("negative")
        return [2 * item for item in items]

    def submit(self, items, counted=True):
        """The future outcomes of one slice."""
        return Caller(self.batcher, one_slice(items), counted).future

    def doubling(self, items):
        results = []
        yield from self.each(items, results.append)
        return results


def test_whatever_is_waiting_runs_as_one_batch():
    async def main():
        return await asyncio.gather(*(model.submit([n]) for n in range(5)))

    model = Doubler()
    assert asyncio.run(main()) == [[0], [2], [4], [6], [8]]
    assert model.batches == [[0, 1, 2, 3, 4]]


def test_a_failure_reaches_only_its_own_caller():
    async def main():
        return await asyncio.gather(*(model.submit([n]) for n in (1, -1, 3)))

    model = Doubler()
    first, second, third = asyncio.run(main())
    assert (first, type(second), third) == ([2], ValueError, [6])


def test_callers_that_left_are_dropped_and_the_batcher_lives_on():
    async def main():
        model.gate.clear()
        running = Caller(model.batcher, one_slice([1]))
        await asyncio.sleep(0)
        Caller(model.batcher, one_slice([2])).cancel()
        running.cancel()
        model.gate.set()
        return await model.submit([3])

    model = Doubler(cost=1)
    assert asyncio.run(main()) == [6]
    assert model.batches == [[1], [3]]


def test_a_loop_that_ends_while_a_batch_runs_leaves_the_model_usable():
    async def leave():
        model.submit([1])
        await asyncio.sleep(0)

    async def ask():
        return await asyncio.wait_for(model.submit([2]), 30)

    model = Doubler(cost=1)
    model.gate.clear()
    asyncio.run(leave())
    model.gate.set()
    assert asyncio.run(ask()) == [4]


@pytest.mark.parametrize("limit", [{"max_queue": 2}, {"max_queue_seconds": 0.003}])
def test_requests_fill_the_queue_and_sessions_do_not(limit):
    async def main():
        waiting = [model.submit([n], counted=False) for n in range(9)]
        model.batcher.check_room()
        waiting += model.submit([9]), model.submit([10])
        assert isinstance(await model.submit([11]), Overloaded)
        results = await asyncio.gather(*waiting)
        model.batcher.check_room()
        return results

    model = Doubler(**limit)
    assert asyncio.run(main()) == [[2 * n] for n in range(11)]


def test_a_short_request_does_not_wait_for_all_of_a_long_one():
    async def main():
        long = Caller(model.batcher, model.doubling(range(1, 5000))).future
        await asyncio.sleep(0)
        await model.submit([0])
        assert not long.done()
        await long

    model = Doubler(cost=0.01)
    model.pace.record = lambda cost, seconds: None  # or it would learn that all of it fits one slice
    asyncio.run(main())
    assert len(model.batches) >= 50
    assert any(0 in batch for batch in model.batches[:3])


@given(st.lists(st.lists(st.integers(0, 99) | st.just(Invalid("bad")), max_size=40), max_size=6))
def test_every_driver_gives_each_caller_its_own_results_in_order(requests):
    async def main():
        return await asyncio.gather(
            *(Caller(model.batcher, model.doubling(items)).future for items in requests)
        )

    model, expected = (
        Doubler(),
        [[n if isinstance(n, Invalid) else 2 * n for n in items] for items in requests],
    )
    assert asyncio.run(main()) == expected
    assert [model.finish(model.doubling(items)) for items in requests] == expected
    assert Doubler().finish_all([model.doubling(items) for items in requests]) == expected


@pytest.mark.parametrize("aside", [False, True])
@pytest.mark.parametrize("slices", [0, 1])
def test_a_failed_job_frees_its_input_without_the_collector(aside, slices):
    class Forgetful(Job):
        def done(self, outcome):
            ended.append(type(outcome))

    def work(body):
        for _ in range(slices):
            yield [1]
        raise Invalid("bad")

    async def main():
        job = Forgetful()
        job.batcher, job.work, job.lane = (
            Doubler().batcher,
            work(body := threading.Event()),
            lane if aside else None,
        )
        body = weakref.ref(body)
        job.resume()
        while not ended:
            await asyncio.sleep(0.001)
        return body

    ended = []
    gc.disable()
    try:
        with ThreadPoolExecutor(1) as lane:
            body = asyncio.run(main())
        assert (ended, body()) == ([Invalid], None)
    finally:
        gc.enable()
