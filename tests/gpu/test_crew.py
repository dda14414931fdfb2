"""Threads that share a compiled function's jobs."""

import multiprocessing
import time

import numba
import numpy as np
import pytest

from study.gpu.cpu import crew
from study.gpu.cpu.threads import add, claim, pause, read


@numba.njit(nogil=True)
def tally(counter, counts, step):
    job = claim(counter)
    while job < len(counts):
        counts[job] += step[0] * step[1]
        job = claim(counter)


@numba.njit(nogil=True)
def meet(counter, arrivals, wanted, size):
    """Waits a long while for the others. All but the first then allocate."""
    first, looks = add(arrivals, 0, 1) == 0, 50_000 * crew.PATIENCE
    while looks and read(arrivals, 0) < wanted:
        looks -= 1
        pause()
    if not first:
        arrivals[1] = np.ones(size).sum()


def met(team, size):
    """All of a team's threads meet. It is compiled first, or the helpers would tire of waiting."""
    arrivals = np.zeros(2, int)
    crew._leader(meet)(team.board, 0, np.zeros(1, int), arrivals.copy(), 1, size)
    team.share(meet, team.size, (arrivals, team.size + 1, size), 1000 * crew.PATIENCE)
    return arrivals.tolist()


def test_every_job_is_done_once_and_before_the_call_returns():
    team, counts = crew.Crew(3), np.zeros(5000)
    for turn in range(1, 2001):
        team.share(tally, turn % 5, (counts, (2, 0.5)), crew.PATIENCE)
        assert counts.min() == counts.max() == turn


def test_helpers_come_leave_and_are_called_again():
    team = crew.Crew(2)
    for calls in (2, 4):
        assert met(team, 7) == [3, 7]
        for _ in range(3000):
            time.sleep(0.01 * (team.board[crew.LEFT] < calls))
        assert team.called == team.board[crew.LEFT] == calls


def test_a_helpers_failure_reaches_the_caller():
    team = crew.Crew(1)
    with pytest.raises(MemoryError):
        met(team, 1 << 56)
    assert met(team, 1) == [2, 1]


def total():
    crew.share(tally, 2, counts := np.zeros(99), (1, 1.0))
    return counts.sum()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_has_its_own_crew():
    assert total() == 99
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(total).get(60) == 99
