"""The public call. With the default back end, these run on the GPU where there is one."""

import signal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import gpu, stencil
from study.stencil import Stimulus, reference

SQUARE = np.zeros((4, 4))
SHOCKS = [Stimulus(2.0, np.s_[:9, :20]), (5.0, np.eye(45, dtype=bool), 0.7)]


def same_bits(a, b):
    return a.steps == b.steps and np.array_equal(
        [a.excitation, a.recovery], [b.excitation, b.recovery]
    )


@settings(max_examples=25)
@given(st.floats(0, 8) | st.sampled_from([2.0, 5.0]), st.sampled_from([np.float64, np.float32]))
def test_continuing_gives_the_bits_of_one_run(pause, dtype):
    first = stencil.simulate(45, pause, dtype=dtype, stimuli=SHOCKS, model={"a": 0.12})
    kept = first.excitation.copy()
    whole = stencil.simulate(45, 8, dtype=dtype, stimuli=SHOCKS, model={"a": 0.12})
    assert same_bits(stencil.simulate(t_final=8, initial=first, stimuli=SHOCKS), whole)
    assert same_bits(stencil.simulate(t_final=first.time, initial=first), first)
    assert np.array_equal(first.excitation, kept)


def test_a_new_model_carries_on_from_the_same_time():
    first = stencil.simulate(20, 5)
    later = stencil.simulate(t_final=9, initial=first, model={"k": 4})
    assert later.dt > first.dt
    assert later.steps - first.steps == np.ceil((9 - first.time) / later.dt)


def test_stimuli_act_on_time():
    result = stencil.simulate(45, 8, initial=np.zeros((2, 45, 45)), stimuli=SHOCKS)
    e, r = np.zeros((2, 45, 45))
    done = 0
    for time, region, value in (Stimulus(*each) for each in [*SHOCKS, (8.0, np.s_[:0])]):
        steps = int(np.ceil(time / result.dt))
        e, r = reference.advance(e, r, steps - done, 1 / 45, result.dt, stencil.Model())
        e[region], done = value, steps
    assert result.max > 0.5
    assert abs(result.excitation - e).max() < 1e-12


def test_snapshots_equal_shorter_runs_in_the_order_asked():
    times = [6, 0, 2.0, 8, 2.0]
    result = stencil.simulate(45, 8, snapshots=times, stimuli=SHOCKS)
    for t, when, frame in zip(times, result.snapshot_times, result.snapshots, strict=True):
        shorter = stencil.simulate(45, t, stimuli=SHOCKS)
        assert when == shorter.time
        assert np.array_equal(frame, shorter.excitation)


def test_lists_integers_and_strided_fields():
    fields = np.random.default_rng(0).integers(0, 2, (2, 6, 12))[:, :, ::2]
    plain = stencil.simulate(t_final=1, initial=fields.astype(float))
    for form in (fields, fields.tolist(), fields.astype(">f8"), tuple(fields.astype(bool))):
        assert same_bits(stencil.simulate(t_final=1, initial=form), plain)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"n": 1}, ValueError, "n must be at least 2"),
        ({"n": 8.0}, TypeError, "n must be an integer"),
        ({"n": 5, "initial": (SQUARE, SQUARE)}, ValueError, "n is 5"),
        ({"t_final": -1}, ValueError, "t_final"),
        ({"t_final": np.nan}, ValueError, "t_final must be finite"),
        ({"t_final": np.inf}, ValueError, "t_final must be finite"),
        ({"dtype": np.float16}, TypeError, "dtype"),
        ({"initial": (SQUARE, SQUARE[1:])}, ValueError, "unequal shape"),
        ({"initial": (SQUARE, SQUARE + np.nan)}, ValueError, "initial holds NaN"),
        ({"initial": (SQUARE + 1e300, SQUARE), "dtype": "f4"}, ValueError, "initial holds"),
        ({"initial": (SQUARE, SQUARE + 1j)}, TypeError, "real numbers"),
        ({"initial": SQUARE}, TypeError, "pair of fields"),
        ({"initial": (SQUARE[1:], SQUARE[1:])}, ValueError, "dx"),
        ({"model": {"d": -1}}, ValueError, "d must be at least 0"),
        ({"model": {"kk": 1}}, TypeError, "kk"),
        ({"snapshots": [2000]}, ValueError, "snapshots"),
        ({"snapshots": [*range(9), np.nan, 9]}, ValueError, "snapshots must be finite"),
        ({"snapshots": [*range(9), 2000, 9]}, ValueError, "snapshots: 2000"),
        ({"dx": [0.1]}, TypeError, "dx must be a real number"),
        ({"snapshots": 3}, TypeError, "snapshots"),
        ({"stimuli": [(1, np.s_[500:600])]}, ValueError, "holds no cell"),
        ({"stimuli": [(1, np.s_[500, 0])]}, ValueError, "does not fit"),
        ({"stimuli": [(1, SQUARE > 0)]}, ValueError, "boolean mask"),
        ({"stimuli": [(-1, np.s_[:])]}, ValueError, "stimuli"),
        ({"backend": "gpu"}, ValueError, "backend"),
        ({"variant": "v9"}, ValueError, "variant"),
        ({"n": 2_000_000}, MemoryError, "needs [0-9,]+ bytes .* are free"),
        ({"n": 20, "dt": 2.0}, stencil.DivergenceError, "diverged"),
    ],
)
def test_bad_input(arguments, error, message):
    with pytest.raises(error, match=message):
        stencil.simulate(**arguments)


def test_no_going_back_in_time():
    with pytest.raises(ValueError, match="t_final: 1 is before"):
        stencil.simulate(t_final=1, initial=stencil.simulate(8, 5))


@pytest.mark.skipif(gpu.available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_an_error():
    with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
        stencil.simulate(8, 1, backend="cuda")


def test_ctrl_c_stops_an_endless_run():
    """It is pressed again and again, since Python drops one that lands in a finaliser."""
    stencil.simulate(300, 10)  # compiled first, so that the signal arrives in the loop
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3, 5)
            stencil.simulate(300, 1e9, progress=False)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


def test_a_stimulus_does_not_hide_a_nan():
    with pytest.raises(ValueError, match="initial holds NaN"):
        stencil.simulate(initial=(SQUARE + np.nan, SQUARE), stimuli=[(0, np.s_[:])])


@pytest.mark.parametrize("t_final", [0, 0.05, 3])
def test_the_callers_fields_are_neither_written_nor_returned(t_final):
    fields = tuple(np.random.default_rng(3).random((2, 9, 9)))
    before = np.array(fields)
    for stimuli in ((), [(0, np.s_[:])]):
        result = stencil.simulate(t_final=t_final, initial=fields, stimuli=stimuli)
        assert result.max == result.excitation.max()
        result.excitation[...] = result.recovery[...] = 7
        assert np.array_equal(fields, before)


def test_a_repeated_call_is_still_checked():
    stencil.simulate(8, 1)
    stencil.simulate(t_final=1, initial=(SQUARE, SQUARE))
    with pytest.raises(TypeError, match="n must be an integer"):
        stencil.simulate(8.0, 1)
    with pytest.raises(TypeError, match="pair of fields"):
        stencil.simulate(8, 1, initial=())
    with pytest.raises(ValueError, match="initial holds NaN"):
        stencil.simulate(t_final=1, initial=(SQUARE, SQUARE + np.nan))


def test_a_repeated_call_follows_its_own_events(gap):
    mask, times = np.eye(8, dtype=bool), [1, 2]
    stimuli = [[1, mask, 0.5], [2, np.s_[:3]]]

    def both():
        again = stencil.simulate(8, 3, stimuli=stimuli, snapshots=times)
        afresh = stencil.simulate(8, 3, stimuli=stimuli, snapshots=times, model={})  # never kept
        assert gap(again, afresh) == 0
        assert np.array_equal(again.snapshot_times, afresh.snapshot_times)
        again.snapshot_times[...] = 0

    both()
    for changed, place, value in [
        (mask, 0, True),
        (times, 0, 1.5),
        (stimuli[0], 0, 0.5),
        (stimuli[0], 2, 0.9),
        (stimuli[1], 1, np.s_[4:]),
        (stimuli[1], 1, ~mask),
    ]:
        changed[place] = value
        both()
    stencil.simulate(8, 3, snapshots=[1])
    with pytest.raises(TypeError, match="snapshots must be a real number"):
        stencil.simulate(8, 3, snapshots=[True])
    stencil.simulate(8, 3, stimuli=[(1, np.s_[1:3])])
    with pytest.raises(ValueError, match="slice indices must be integers"):
        stencil.simulate(8, 3, stimuli=[(1, np.s_[1.0:3])])
