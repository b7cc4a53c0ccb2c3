import asyncio
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from undula.core.errors import Invalid, Overloaded
from undula.serving.batcher import Batcher


class Doubler:
    """Doubles numbers, fails on negative ones, and waits while `gate` is shut."""

    def __init__(self, max_queue=100, max_queue_seconds=100, cost=0.1):
        self.batches, self.gate = [], threading.Event()
        self.gate.set()
        self.batcher = Batcher(self.run, lambda item: cost, max_queue, max_queue_seconds)

    def run(self, items):
        self.gate.wait(30)
        self.batches.append(items)
        if min(items) < 0:
            raise ValueError("negative")
        return [2 * item for item in items]


def test_whatever_is_waiting_runs_as_one_batch():
    async def main():
        return await asyncio.gather(*(model.batcher.submit([n]) for n in range(5)))

    model = Doubler()
    assert asyncio.run(main()) == [[0], [2], [4], [6], [8]]
    assert model.batches == [[0, 1, 2, 3, 4]]


def test_a_failure_reaches_only_its_own_caller():
    async def main():
        return await asyncio.gather(*(batcher.submit([n]) for n in (1, -1, 3)), return_exceptions=True)

    batcher = Doubler().batcher
    first, second, third = asyncio.run(main())
    assert (first, type(second), third) == ([2], ValueError, [6])


def test_callers_that_left_are_dropped_and_the_batcher_lives_on():
    async def main():
        model.gate.clear()
        running = model.batcher.submit([1])
        await asyncio.sleep(0)
        model.batcher.submit([2]).cancel()
        running.cancel()
        model.gate.set()
        return await model.batcher.submit([3])

    model = Doubler()
    assert asyncio.run(main()) == [6]
    assert model.batches == [[1], [3]]


@pytest.mark.parametrize("limit", [{"max_queue": 2}, {"max_queue_seconds": 0.003}])
def test_a_full_queue_refuses_new_work_but_not_work_under_way(limit):
    async def main():
        waiting = [batcher.submit([1]), batcher.submit([2])]
        with pytest.raises(Overloaded):
            batcher.submit([3])
        return await asyncio.gather(*waiting, batcher.submit([4], admitted=True)), await batcher.submit([5])

    batcher = Doubler(**limit).batcher
    assert asyncio.run(main()) == ([[2], [4], [8]], [10])


def test_a_short_request_does_not_wait_for_all_of_a_long_one():
    async def main():
        long = asyncio.create_task(collect(model.batcher, range(1, 5000)))
        await asyncio.sleep(0)
        await model.batcher.submit([0])
        assert not long.done()
        await long

    model = Doubler(cost=1)
    asyncio.run(main())


async def collect(batcher, items):
    return [result async for result in batcher.map(items)]


@given(st.lists(st.lists(st.integers(0, 99) | st.just(Invalid("bad")), max_size=40), max_size=6))
def test_every_caller_gets_its_own_results_in_order(requests):
    async def main():
        batcher = Doubler().batcher
        return await asyncio.gather(*(collect(batcher, items) for items in requests))

    assert asyncio.run(main()) == [
        [n if isinstance(n, Invalid) else 2 * n for n in items] for items in requests
    ]
