"""Copies that porters share, and those that cross the bus through a window."""

from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import numpy as np
import pytest

from study import gpu
from study.gpu.bus import porters, windows


def test_each_copy_is_whole_when_it_returns_and_touches_nothing_else(monkeypatch):
    monkeypatch.setattr(porters, "WAKING_BYTES", 0)
    for turn, size in enumerate(np.random.default_rng(0).integers(1, 2_000_000, 200)):
        source, room = np.full(size, turn + 1, np.uint8), np.zeros(size + 2, np.uint8)
        porters.copy(room[1:-1], source)
        source[:] = 0
        assert (room[1:-1] == turn + 1).all() and room[0] == room[-1] == 0


def test_threads_are_called_only_for_a_large_copy_or_a_run_of_them(monkeypatch):
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(porters._Lately, "until", 0)
    monkeypatch.setattr(porters._Lately, "size", 0)
    moments, half = iter([1, 1.001, 2, 3]), porters.WAKING_BYTES // 2
    monkeypatch.setattr(porters, "time", SimpleNamespace(perf_counter=moments.__next__))
    assert [porters.would_help(k * half) for k in (1, 1, 1, 2)] == [False, True, False, True]


def test_threads_may_copy_at_once_and_arrays_need_not_be_alike():
    values = np.arange(2_000_003)

    def copied(source):
        porters.copy(target := np.zeros_like(values), source)
        return np.array_equal(target, source)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(copied, 5 * [values, values + 1, values[::-1], values.astype(">i4")]))


@pytest.mark.kernels
@pytest.mark.parametrize("size", [0, 7, 70_001, 300_007, 900_001, 9_000_011])
def test_a_round_trip_loses_nothing(size, monkeypatch):
    monkeypatch.setattr(porters, "WAKING_BYTES", 0)
    values = np.arange(size, dtype=">i8")[::-1]
    card = windows.upload(values, np.dtype(float))
    assert card.dtype == float and np.array_equal(gpu.to_host(card), values)
    assert np.array_equal(windows.download(card), values)
    assert np.array_equal(windows.download(card[::2]), values[::2])
