"""Copies that porters share, and those that cross the bus through a window."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from study import gpu
from study.gpu.bus import porters, windows


@pytest.mark.parametrize("count", [0, 3])
def test_each_copy_is_whole_when_it_returns_and_touches_nothing_else(count, monkeypatch):
    monkeypatch.setattr(porters, "WAKING_BYTES", 0)
    crew, rng = porters.Crew(count), np.random.default_rng(0)
    for turn, size in enumerate(rng.integers(1, 2_000_000, 200)):
        source, room = np.full(size, turn + 1, np.uint8), np.zeros(size + 2, np.uint8)
        crew.copy(room[1:-1], source)
        source[:] = 0
        assert (room[1:-1] == turn + 1).all() and room[0] == room[-1] == 0


def test_porters_leave_and_are_called_again_only_for_much_work():
    crew, large = porters.Crew(2), porters.WAKING_BYTES // 8
    for size, calls in ((large, 2), (large // 4, 2), (large, 4)):
        time.sleep(2 * porters.LULL_SECONDS)
        crew.copy(target := np.zeros(size, int), values := np.arange(size))
        assert np.array_equal(target, values)
        for _ in range(3000):
            time.sleep(0.01 * (crew.board[porters.LEFT] < calls))
        assert crew.called == crew.board[porters.LEFT] == calls


def test_threads_may_copy_at_once_and_arrays_need_not_be_alike():
    crew, values = porters.Crew(2), np.arange(600_011)

    def copied(source):
        crew.copy(target := np.zeros_like(values), source)
        return np.array_equal(target, source)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(copied, 10 * [values, values + 1, values[::-1], values.astype(">i4")]))


@pytest.mark.kernels
@pytest.mark.parametrize("size", [0, 7, 70_001, 300_007, 900_001, 9_000_011])
def test_a_round_trip_loses_nothing(size, monkeypatch):
    monkeypatch.setattr(porters, "WAKING_BYTES", 0)
    values = np.arange(size, dtype=">i8")[::-1]
    card = windows.upload(values, np.dtype(float))
    assert card.dtype == float and np.array_equal(gpu.to_host(card), values)
    assert np.array_equal(windows.download(card), values)
    assert np.array_equal(windows.download(card[::2]), values[::2])
