"""The public call, on whichever back end this machine has."""

import numpy as np
import pytest
from support import compilations

from study import gpu, wave
from study.wave import cpu, experiment, peers, reference

BOX = {"spacing": 1.0, "depth": 10.0, "z": [-1.0, 0.0]}
NOISE = np.random.default_rng(0).normal(size=(48, 40))


@pytest.mark.parametrize("depth", [0.01, 0.5, 12.0, 1000.0, 1e300, np.inf])
@pytest.mark.parametrize(
    ("waves", "standing"), [((1, 0), False), ((0, 3), True), ((5, -2), False), ((2, 7), True)]
)
def test_airy_waves(waves, standing, depth):
    kx, ky = 2 * np.pi * np.array(waves) / (48 * 0.25, 40 * 0.5)
    phase = kx * 0.25 * np.arange(48)[:, None] + ky * 0.5 * np.arange(40)
    rate = np.cos(phase) if standing else np.sin(phase - 0.7)
    z = np.linspace(-min(depth, 900), 0, 31)
    answer = reference.airy(np.hypot(kx, ky), depth, z) * rate
    field = wave.potential(rate, spacing=(0.25, 0.5), depth=depth, z=z)
    assert abs(field - answer).max() < 1e-13 * abs(answer).max()


def test_many_threads_take_a_brief_job_as_products(matches_reference, monkeypatch):
    monkeypatch.setattr(cpu.numba, "get_num_threads", lambda: 16)
    methods = [cpu._method(26, 128, 40, 8, threads)[0] for threads in (1, 16)]
    assert methods == [cpu.by_fft, cpu.by_products]
    matches_reference((128, 128, 40), backend="cpu")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("variant", ["threaded", "serial"])
@pytest.mark.parametrize(
    "shape",
    [
        (1, 1, 1),
        (3, 1, 9),
        (2, 7, 1),
        (5, 17, 23),
        (77, 96, 50),
        (9, 190, 360),
        (40, 128, 75),
        (2, 1, 2),
        (7, 30, 263),
        (150, 270, 11),
        (900, 23, 31),
        (3, 130, 512),
    ],
)
def test_any_shape_on_the_cpu(matches_reference, shape, variant, dtype):
    matches_reference(shape, dtype, backend="cpu", variant=variant)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("depth", [1e4, np.inf])
def test_deep_water_never_overflows(matches_reference, depth, dtype):
    matches_reference((64, 16, 12), dtype, z=np.linspace(0, -1e4, 64), depth=depth)


@pytest.mark.parametrize(
    "z", [np.full(300, -5.0), np.r_[np.full(300, -5 - 1e-7), -5 + 1e-12], np.linspace(0.3, -5, 300)]
)
def test_many_levels_may_crowd_on_the_bed_or_rise_above_zero(matches_reference, z):
    matches_reference((len(z), 60, 70), z=z, backend="auto")


def test_levels_that_are_changed_in_place_are_seen():
    z = np.linspace(-10, 0, 200)
    before = wave.potential(NOISE, **BOX | {"z": z})
    z[100] = 0
    after = wave.potential(NOISE, **BOX | {"z": z})
    np.testing.assert_allclose(after[100], before[-1], rtol=0, atol=1e-13)
    with pytest.raises(ValueError, match="below the bed"):
        wave.potential(NOISE, **BOX | {"z": z, "depth": 9.0})


def test_new_sizes_and_constants_compile_nothing_on_the_cpu():
    def solve(more):
        for nz, nx, ny in [(2, 5, 6), (4, 300, 280), (4, 30, 263), (400, 64, 64)]:
            box = {"spacing": 1 + more, "depth": 9.0 + more, "z": np.linspace(-9, 0, nz + more)}
            wave.potential(np.zeros((nx + more, ny + 3 * more)), **box, backend="cpu")
        surface = wave.plain_wave(
            (5 + more, 16 + more, 8), spacing=2, dt=0.1, depth=8, amplitude=0.1
        )
        wave.kinematics(surface, depth=8 + more, z=[-1] * (1 + more), order=1 + more, backend="cpu")

    solve(0)
    with compilations() as compiled:
        solve(2)
    assert not compiled


def test_a_cutoff_allows_levels_above_zero():
    surface = experiment.log_surface(2).values[0]
    box = {"spacing": (8 / 128, 8 / 40), "depth": 12, "z": np.linspace(-12, 4, 9)}
    with pytest.raises(ValueError, match=r"swamp.*cutoff"):
        wave.potential(surface, **box)
    with pytest.raises(ValueError, match="smaller cutoff"):
        wave.potential(surface, **box, cutoff=30)
    answer = reference.airy(np.pi / 4, 12, box["z"]) * surface
    assert abs(wave.potential(surface, **box, cutoff=2) - answer).max() < 1e-11


def test_the_logs_formula_has_the_published_runs_values():
    field = reference.as_published(128, 40, np.linspace(-12, 4, 128))
    assert field[127, 0, 0] == pytest.approx(-719.53252, abs=1e-5)
    assert abs(field).max() == pytest.approx(750.3359, abs=1e-4)


def test_the_scipy_peer_matches_numpy():
    p = experiment.Problem((5, 24, 15), "float64", even=False, seed=1)
    assert abs(peers.scipy_pipeline(p.basin, p.z)(p.rate) - p.answer("cpu")).max() < 1e-13


def test_inputs_may_be_lists_integers_or_views_and_are_left_alone():
    counts = np.random.default_rng(1).integers(-9, 9, (12, 20))
    answer = reference.potential(counts, (2, 2), 10, [-3])
    before = counts.astype(float)
    for given in (counts.tolist(), counts, before, np.asfortranarray(before), before.astype(">f8")):
        np.testing.assert_allclose(wave.potential(given, spacing=2, depth=10, z=-3), answer)
    assert (before == counts).all()
    assert wave.potential(before, **BOX, dtype=np.float32).dtype == np.float32


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"depth": 0}, ValueError, "depth"),
        ({"depth": -np.inf}, ValueError, "depth"),
        ({"depth": np.nan}, ValueError, "depth"),
        ({"depth": "deep"}, TypeError, "depth"),
        ({"z": [0, -10.1]}, ValueError, "below the bed"),
        ({"z": [0, np.nan]}, ValueError, "z holds NaN"),
        ({"z": [-np.inf], "depth": np.inf}, ValueError, "z holds NaN or infinite"),
        ({"z": []}, ValueError, "z must"),
        ({"z": [[0]]}, ValueError, "z must"),
        ({"spacing": 0.0}, ValueError, "spacing"),
        ({"spacing": (1, 2, 3)}, ValueError, "spacing"),
        ({"spacing": (np.arange(48), np.arange(40))}, TypeError, "spacing"),
        ({"spacing": 1e-300}, ValueError, "spacing"),
        ({"cutoff": -1}, ValueError, "cutoff"),
        ({"dtype": int}, TypeError, "dtype"),
        ({"edges": "taper"}, ValueError, "edges"),
        ({"variant": "fastest"}, ValueError, "variant"),
        ({"surface_rate": NOISE[0]}, ValueError, "surface_rate"),
        ({"surface_rate": NOISE[:0]}, ValueError, "surface_rate"),
        ({"surface_rate": NOISE * 1j}, TypeError, "surface_rate"),
        ({"surface_rate": np.where(NOISE > 3, np.nan, NOISE)}, ValueError, "surface_rate holds"),
        ({"surface_rate": np.where(NOISE > 3, np.inf, NOISE)}, ValueError, "surface_rate holds"),
    ],
)
def test_bad_input_is_named(change, error, words):
    with pytest.raises(error, match=words):
        wave.potential(**{"surface_rate": NOISE, **BOX, **change})


def test_a_job_too_large_is_refused_at_once():
    rate = (gpu.to_device if gpu.available() else np.asarray)(np.zeros((4096, 4096)))
    with pytest.raises(MemoryError, match="bytes"):
        wave.potential(rate, spacing=1, depth=1, z=np.zeros(100_000))


@pytest.mark.parametrize("waves", [2.5, 2.05, 10.1, 128 / 127])
def test_a_surface_that_does_not_join_up_is_refused(waves):
    rate = np.sin(2 * np.pi * waves * np.arange(128) / 128 + 0.4)[:, None] * np.ones(6)
    for axis, given in [("x", rate), ("y", rate.T)]:
        with pytest.raises(ValueError, match=f"not periodic along {axis}:"):
            wave.potential(given, **BOX)
    answer = reference.potential(rate, (1, 1), 10, BOX["z"])
    np.testing.assert_allclose(wave.potential(rate, **BOX, edges="periodic"), answer, atol=1e-11)
