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


def met(team, size, work=meet):
    """All of a team's threads meet, though its helpers have next to no patience."""
    arrivals = np.zeros(2, int)
    team.share(work, team.size, (arrivals, team.size + 1, size), 1)
    return arrivals.tolist()


def left(team):
    for _ in range(3000):
        time.sleep(0.01 * bool(team.present))
    return team.present == 0


def test_every_job_is_done_once_and_before_the_call_returns():
    team, counts = crew.Crew(3), np.zeros(5000)
    for turn in range(1, 2001):
        team.share(tally, turn % 5, (counts, (2, 0.5)), crew.PATIENCE)
        assert counts.min() == counts.max() == turn


def test_helpers_come_leave_and_are_called_again():
    team = crew.Crew(2)
    for _ in range(2):
        assert met(team, 7) == [3, 7]
        assert left(team)


def test_helpers_outwait_a_compilation_and_leave_if_it_fails():
    team = crew.Crew(2)
    assert met(team, 7, numba.njit(nogil=True)(meet.py_func)) == [3, 7]
    with pytest.raises(numba.TypingError):
        met(team, "no size")
    assert left(team)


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
