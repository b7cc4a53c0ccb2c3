from undula.api import accepting


def test_a_worker_gives_way_while_a_pool_grows_and_not_to_connections_that_come_and_go(monkeypatch):
    def pauses(counts, now):
        monkeypatch.setattr(accepting, "monotonic", lambda: now)
        monkeypatch.setattr(accepting, "sleep", (slept := []).append)
        for count in counts:
            turns.give_way(count)
        return len(slept)

    turns = accepting.Turns()
    assert pauses([1] * 50, now=10) == 0
    assert pauses(range(1, 9), now=10) == 7
    assert pauses([5, 6, 7, 8] * 50, now=10.05) == 0
    assert pauses(range(1, 9), now=20) == 7
