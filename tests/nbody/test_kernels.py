import numpy as np
import pytest

from study import gpu, nbody
from study.gpu.routes import Routes
from study.nbody import cuda, launches, reference, running, solver
from study.nbody.kernels import pairs

# The simulator's arithmetic is NumPy's, which warns of the infinities that kernels expect.
pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
FORMS = [("f4", "f4", False), ("f8", "f8", True), ("f8", "f4", True)]


def bodies(n, stored, weighted):
    rng = np.random.default_rng(n)
    x = rng.normal(size=(n, 3)) + (1e6 if stored == "f8" else 0)
    return x.astype(stored), rng.random(n) if weighted else None


@pytest.mark.parametrize("variant", cuda.VARIANTS)
@pytest.mark.parametrize(("stored", "real", "weighted"), FORMS)
def test_a_few_bodies(error_of, variant, stored, real, weighted):
    error = error_of(*bodies(7, stored, weighted), dtype=real, backend="cuda", variant=variant)
    assert error < (1e-14 if real == "f8" else 1e-6)


@pytest.mark.parametrize(
    ("n", "variant"), [(37, "blocked"), (37, "split"), (7, "split"), (70, "blocked")]
)
def test_groups_and_slices(monkeypatch, error_of, n, variant):
    """More targets in a block than a warp has lanes, and groups with several slices."""
    monkeypatch.setattr(launches, "SLICE", 4)
    monkeypatch.setattr(launches, "launches_for", launches.Launches)
    monkeypatch.setattr(solver, "_forces", Routes())
    assert error_of(*bodies(n, "f8", True), backend="cuda", variant=variant) < 1e-14


@pytest.mark.parametrize(("length", "mass"), [(1e20, 1e30), (1e-15, 1e-27), (1e6, 1e-27)])
def test_units_that_need_rescaling(error_of, length, mass):
    x, masses = bodies(5, "f4", True)
    assert error_of(length * x, (mass * masses).astype("f4"), G=1e9, backend="cuda") < 1e-6


@pytest.fixture
def small_tiles(monkeypatch):
    """Tiles of 64 bodies in bands of two rows, so that 131 bodies take two launches."""
    monkeypatch.setattr(pairs, "held_by", lambda form: 2)
    monkeypatch.setattr(pairs, "RESIDENT_WARPS", 3)
    monkeypatch.setattr(launches, "MOST_ROWS", 2)
    monkeypatch.setattr(launches, "launches_for", launches.Launches)
    monkeypatch.setattr(solver, "_forces", Routes())


@pytest.mark.parametrize(("stored", "real", "weighted"), FORMS)
def test_pairs_across_rows_warps_and_bands(small_tiles, error_of, stored, real, weighted):
    with gpu.limited(multiprocessors=1):
        error = error_of(
            *bodies(131, stored, weighted), dtype=real, backend="cuda", variant="pairs"
        )
    assert error < (1e-14 if real == "f8" else 1e-6)


@pytest.mark.parametrize(("length", "dtype"), [(1, "f8"), (1e20, "f4")])
def test_energy_over_two_rows(length, dtype):
    x, masses = bodies(37, dtype, True)
    x, v, masses = length * x, x[::-1] / length**0.5 / 1e6, masses.astype(dtype)
    found = nbody.energy(x, v, masses, G=2.0, backend="cuda")
    expected = reference.energy(x, v, masses, G=2.0)
    assert found == pytest.approx(expected, rel=1e-12 if dtype == "f8" else 1e-6, abs=0)


def test_a_repeated_call_sees_its_own_values(error_of):
    x, masses = bodies(3, "f8", True)
    for each in (x, 1e200**0.25 * x, x[::-1].copy()):
        assert error_of(each, masses, backend="cuda") < 1e-14
    with pytest.raises(ValueError, match="negative; body 2"):
        nbody.accelerations(x, masses * [1, 1, -1], softening=0.0, G=1.0, backend="cuda")


@pytest.mark.parametrize(
    ("variant", "cooperative", "audit"),
    [("blocked", True, 3), ("blocked", False, 3), ("pairs", True, 1), ("pairs", True, 3)],
)
def test_leapfrog_with_snapshots_and_energy(variant, cooperative, audit):
    x, v = np.random.default_rng(3).normal(size=(2, 5, 3))
    gravity = {"masses": np.arange(5.0), "softening": 0.1, "G": 0.7}
    options = {"snapshot_every": 2, "energy_every": audit, "backend": "cuda", "variant": variant}
    with gpu.limited(cooperative=cooperative):
        result = nbody.simulate(x, v, dt=0.01, steps=3, **gravity, **options)
    expected = reference.leapfrog(x, v, 0.01, 3, **gravity)
    assert np.allclose((result.positions, result.velocities), expected, rtol=0, atol=1e-13)
    assert np.allclose(result.snapshots[1], reference.leapfrog(x, v, 0.01, 2, **gravity)[0])
    assert result.energies[-1] == pytest.approx(reference.energy(*expected, **gravity), rel=1e-12)


@pytest.mark.parametrize("every", [None, 4])
def test_bursts_of_steps_stop_short_of_a_snapshot(monkeypatch, every):
    monkeypatch.setattr(running, "BURST", 2)
    x, v = np.random.default_rng(3).normal(size=(2, 3, 3))
    options = {"dt": 0.01, "steps": 7 if every else 4, "softening": 0.1, "snapshot_every": every}
    found = nbody.simulate(x, v, backend="cuda", variant="pairs", **options)
    expected = nbody.simulate(x, v, backend="cpu", **options)
    for name in ("positions", "velocities", "snapshots", "snapshot_velocities"):
        assert np.allclose(getattr(found, name), getattr(expected, name), rtol=0, atol=1e-13)


@pytest.mark.parametrize(
    ("x", "masses", "message"),
    [
        ([[0, 0, 1], [0, 2, 0], [0, 0, 1]], None, "bodies 0 and 2 coincide"),
        ([[0, 0, np.nan]], None, "positions holds NaN"),
        ([[0, 0, 1], [0, np.inf, 0]], None, "positions holds NaN"),
        ([[0, 0, 1], [0, 2, 0]], [1, -1], "negative; body 1"),
        ([[0, 0, 1]], [np.nan], "masses holds NaN"),
    ],
)
def test_the_card_notices_bad_values(x, masses, message):
    with pytest.raises(ValueError, match=message):
        nbody.accelerations(x, masses, backend="cuda")
