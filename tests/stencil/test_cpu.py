import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import compilations

from study import stencil
from study.stencil import cpu, experiment, faults, reference


@pytest.mark.parametrize(
    ("n", "t_final", "steps", "peak", "norm"),
    [
        (64, 20, 237, 0.990822483976, 0.566997250084),
        (127, 100, 1437, 0.979379036535, 0.509653274310),
        (200, 100, 1939, 0.979787930285, 0.501904106449),
    ],
)
def test_known_runs(n, t_final, steps, peak, norm):
    result = stencil.simulate(n, t_final, backend="cpu")
    assert result.steps == steps
    assert (result.max, result.l2norm) == pytest.approx((peak, norm), abs=1e-11)
    fields = experiment.log_case(n, t_final).problem.start()
    expected = np.array(reference.advance(*fields, steps, 1 / n, result.dt, stencil.Model()))
    assert abs(expected - [result.excitation, result.recovery]).max() < 1e-11
    assert abs(expected - faults.run(n, t_final)).max() < 1e-11
    single = stencil.simulate(n, t_final, dtype=np.float32, backend="cpu")
    assert single.excitation.dtype == np.float32
    assert abs(expected - [single.excitation, single.recovery]).max() < 2e-3


@given(
    shape=st.tuples(st.integers(2, 330), st.integers(2, 330)),
    steps=st.integers(0, 40),
    variant=st.sampled_from(cpu.VARIANTS),
    model=st.builds(
        stencil.Model,
        a=st.floats(0, 0.3),
        b=st.floats(0, 0.3),
        mu1=st.floats(0, 0.3),
        eps=st.floats(0, 0.05),
        d=st.floats(0, 1e-4),
    ),
)
def test_any_grid_and_model(error_after, shape, steps, variant, model):
    assert error_after(shape, steps, model, backend="cpu", variant=variant) < 1e-12


@pytest.mark.parametrize("shape", [(2, 70_001), (70_001, 2)])
def test_skinny_grids(error_after, shape):
    assert error_after(shape, 9, backend="cpu") < 1e-12


def test_threads_do_not_change_the_bits():
    one, many = (stencil.simulate(301, 5, backend="cpu", variant=v) for v in cpu.VARIANTS)
    assert np.array_equal(one.excitation, many.excitation)


def test_the_callers_denormals_survive():
    stencil.simulate(16, 1, backend="cpu")
    assert np.float64(1e-308) / 16 > 0


def test_diffusion_alone_gives_the_logs_serial_value():
    e = faults.run(1024, 100, "no reaction")[0]
    assert round(np.sqrt(np.mean(e**2)), 6) == 0.666018


def test_edges_left_at_zero_drain_and_the_mirrored_one_does_not():
    error = faults.run(64, 5, "three edges left at zero")[0] - faults.run(64, 5)[0]
    assert error[0, 48] < -0.01 and error[16, -1] < -0.01
    assert abs(error[-1, 40]) < 1e-9


@pytest.mark.parametrize(("steps", "corner"), [(10, 1), (11, 0)])
def test_a_skipped_column_flickers(steps, corner):
    t_final = steps * stencil.Model().time_step(1 / 64)
    assert (faults.run(64, t_final, "last row and column skipped")[0, :, -1] == corner).all()


@pytest.mark.parametrize("shape", [(7, 5), (1100, 1001)])
def test_every_sort_of_event(eventful, shape):
    call = eventful(shape, 6)
    result = stencil.simulate(**call, backend="cpu")
    (e, r), frames = call["initial"], []
    for step in range(7):
        frames += [e.copy() for t in call["snapshots"] if t == step * result.dt]
        if step < 6:
            for _, region, value in (
                each for each in call["stimuli"] if each[0] == step * result.dt
            ):
                e[region] = value
            e, r = reference.advance(e, r, 1, call["dx"], result.dt, stencil.Model())
    assert abs(result.snapshots[::-1] - frames).max() < 1e-13
    assert abs(np.array([result.excitation, result.recovery]) - [e, r]).max() < 1e-13
    assert (result.max, result.l2norm) == pytest.approx((e.max(), np.mean(e**2) ** 0.5), 1e-13)


def test_new_sizes_constants_and_forms_compile_nothing():
    for n in (20, 300):
        stencil.simulate(n, 0.1, backend="cpu")
    frozen = np.ones((2, 50, 700))
    frozen.flags.writeable = False
    with compilations() as found:
        stencil.simulate(311, 0.2, model={"a": 0.11}, backend="cpu")
        for fields in (frozen, frozen.transpose(0, 2, 1), frozen[:, :9, :9].astype(int)):
            stencil.simulate(t_final=0.1, initial=fields, dx=0.01, backend="cpu")
    assert not found
