"""The public calls, on the CPU and, where there is one, on the GPU."""

from types import SimpleNamespace

import numba
import numpy as np
import pytest
from support import compilations

from study import nbody
from study.nbody import album, peers, reference, systems

backends = pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
PAIR = [[0.0, 0, 0], [2, 0, 0]]


def cloud(n, dtype=np.float64):
    rng = np.random.default_rng(n)
    return rng.uniform(-1, 1, (n, 3)).astype(dtype), rng.random(n)


@backends
@pytest.mark.parametrize("n", [2, 3, 33, 513, 769, 1700])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_accelerations(error_of, backend, n, dtype, tolerance):
    x, masses = cloud(n, dtype)
    assert error_of(x, backend=backend) < tolerance
    assert error_of(x, masses, softening=0.05, G=3.0, backend=backend) < tolerance


@backends
@pytest.mark.parametrize(
    ("length", "mass", "G"), [(1e20, 1e30, 6.674e-11), (1e22, 1e42, 6.674e-11), (1e-15, 1e-27, 1)]
)
@pytest.mark.parametrize("stored", [np.float32, np.float64])
def test_float32_in_any_units(error_of, backend, length, mass, G, stored):
    x, masses = cloud(700)
    options = {"G": G, "dtype": np.float32, "backend": backend}
    assert error_of((length * x).astype(stored), mass * masses, **options) < 1e-6
    assert error_of((length * x).astype(stored), mass, softening=length / 99, **options) < 1e-6


@backends
def test_float32_for_clusters_far_from_the_origin_and_each_other(error_of, backend):
    x = cloud(900)[0] + [1e9, -3e8, 0]
    x[450:] += 1e4
    assert error_of(x, dtype=np.float32, backend=backend) < 1e-6


@backends
def test_types_follow_the_positions(backend):
    def type_for(given, **options):
        return nbody.accelerations(np.array(PAIR, given), backend=backend, **options).dtype

    assert [type_for(given) for given in ("f2", "f4", ">f4", "f8", "i4")] == list("fffdd")
    assert (type_for("f8", dtype="f4"), type_for("f4", dtype="f8")) == ("f4", "f8")
    found = nbody.accelerations(PAIR, [8, 0], backend=backend)
    assert np.allclose(found, [[0, 0, 0], [-2, 0, 0]], rtol=1e-15, atol=0)


@backends
def test_inputs_may_be_strided_and_are_left_alone(backend):
    table = np.random.default_rng(0).random((600, 7))
    table.flags.writeable = False
    views = table[:, :3], table[:, 3:6], table[:, 6]
    copies = [view.copy() for view in views]
    a, b = (nbody.simulate(*each, dt=1e-4, steps=3, backend=backend) for each in (views, copies))
    assert np.array_equal(a.positions, b.positions)
    assert all(map(np.array_equal, views, copies))


def test_the_bits_do_not_depend_on_the_number_of_threads():
    x, masses = cloud(2000, np.float32)
    threads, expected = numba.get_num_threads(), nbody.accelerations(x, masses, backend="cpu")
    numba.set_num_threads(1)
    try:
        assert np.array_equal(nbody.accelerations(x, masses, backend="cpu"), expected)
    finally:
        numba.set_num_threads(threads)


@backends
def test_no_bodies_and_one(backend):
    assert nbody.accelerations([], backend=backend).shape == (0, 3)
    assert nbody.energy([], [], backend=backend) == 0
    empty = nbody.simulate([], [], dt=1, steps=4, snapshot_every=2, backend=backend)
    assert empty.snapshots.shape == (3, 0, 3)
    assert not nbody.accelerations([[0, 0, 0]], backend=backend).any()
    lone = nbody.simulate([[1, 2, 3]], [[1, 0, 0]], dt=0.5, steps=4, backend=backend)
    assert lone.positions.tolist() == [[3, 2, 3]]


@backends
def test_a_kepler_orbit_closes_at_second_order(backend):
    x, v, masses = systems.binary(eccentricity=0.5)
    misses = []
    for steps in (2000, 4000):
        result = nbody.simulate(x, v, masses, dt=2 * np.pi / steps, steps=steps, backend=backend)
        misses.append(abs(result.positions - x).max())
    assert misses[1] < 1e-4
    assert misses[0] / misses[1] == pytest.approx(4, rel=0.01)


@backends
@pytest.mark.parametrize(("dtype", "rounding"), [(np.float32, 1e-6), (np.float64, 1e-14)])
def test_momentum_and_energy_are_conserved(backend, dtype, rounding):
    x, v, masses = systems.plummer(600)
    masses = masses * np.linspace(0.2, 1.8, 600)
    options = {"softening": 0.05, "energy_every": 50, "backend": backend}
    result = nbody.simulate(x.astype(dtype), v, masses, dt=0.004, steps=250, **options)
    assert result.positions.dtype == result.velocities.dtype == dtype
    assert abs(masses @ (result.velocities - v)).max() < rounding
    assert result.energies[0] == pytest.approx(reference.energy(x, v, masses, 0.05), rel=rounding)
    assert abs(result.energies / result.energies[0] - 1).max() < 1e-5


@backends
@pytest.mark.parametrize("n", [9, 800])
def test_snapshots_are_the_states_of_shorter_runs(backend, n):
    x, v, masses = systems.plummer(n)
    options = {"dt": 0.01, "softening": 0.1, "backend": backend}
    whole = nbody.simulate(x, v, masses, steps=7, snapshot_every=3, energy_every=4, **options)
    assert whole.snapshot_times == pytest.approx([0, 0.03, 0.06, 0.07])
    assert whole.energy_times == pytest.approx([0, 0.04, 0.07])
    part = nbody.simulate(x, v, masses, steps=3, **options)
    assert np.array_equal(whole.snapshots[1], part.positions)
    assert np.array_equal(whole.snapshot_velocities[1], part.velocities)
    rest = nbody.simulate(part.positions, part.velocities, masses, steps=4, **options)
    assert np.array_equal(rest.positions, whole.positions)
    expected = reference.leapfrog(x, v, 0.01, 7, masses=masses, softening=0.1)
    assert np.allclose((whole.positions, whole.velocities), expected, rtol=0, atol=1e-13)
    final = nbody.energy(*expected, masses, softening=0.1, backend=backend)
    assert whole.energies[-1] == pytest.approx(final, rel=1e-12)


@backends
def test_new_sizes_and_constants_compile_nothing(backend):
    def use(n, value):
        x, masses = cloud(n)
        options = {"softening": value, "G": value, "backend": backend}
        nbody.accelerations(x, masses, **options)
        nbody.energy(x, x, masses, **options)
        nbody.simulate(x, x, masses, dt=value, steps=n % 5, snapshot_every=n % 3 + 1, **options)

    use(11, 0.1), use(901, 0.1)
    with compilations() as compiled:
        use(47, 0.3), use(1002, 0.02)
    assert not compiled


def test_frames_cross_between_sides_in_batches(monkeypatch):
    home = np.zeros((2, 3))
    monkeypatch.setattr(album, "BATCH_BYTES", 7 * home.nbytes)
    frames = album.Album(8, home, SimpleNamespace(ndarray=np.ndarray))
    assert frames.batch.shape == (2, 3, 2, 3)
    for values in ([0], [1, 2], [3, 4], [5, 6, 7]):
        batch, row = frames.rows(len(values))
        batch[:, row : row + len(values)] = np.reshape(values, (-1, 1, 1))
    assert (frames.close() == np.arange(8)[:, None, None]).all()


@backends
@pytest.mark.parametrize("n", [2, 70, 1500])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-13)])
def test_energy(backend, n, dtype, tolerance):
    x, masses = cloud(n, dtype)
    for each in (0.5, masses.astype(dtype), 1e40 * masses):
        found = nbody.energy(x, x / 9, each, G=3.0, backend=backend)
        assert found == pytest.approx(reference.energy(x, x / 9, each, G=3.0), rel=tolerance)
    with pytest.raises(ValueError, match="velocities holds NaN"):
        nbody.energy(x, x * np.nan, backend=backend)


@backends
def test_short_drifts_far_from_the_origin_are_not_rounded_away(backend):
    x, v = np.float32(PAIR) + 1e4, np.float32([[1, 0, 0], [1, 0, 0]])
    result = nbody.simulate(x, v, 0, dt=1e-4, steps=10_000, backend=backend)
    assert abs(result.positions - (x + v)).max() < 2e-3


@backends
def test_agreement_with_rebound(backend):
    pytest.importorskip("rebound")
    x, v, masses = systems.plummer(50)
    theirs = peers.Rebound(50, 0.05).leapfrog(x, v, masses, peers.Schedule(1e-4, 5000))
    ours = nbody.simulate(x, v, masses, dt=1e-4, steps=5000, softening=0.05, backend=backend)
    assert abs(ours.positions - theirs[0]).max() < 1e-12
    assert abs(ours.velocities - theirs[1]).max() < 1e-12


@backends
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"positions": [[1, 2], [3, 4]]}, ValueError, r"positions must have shape \(N, 3\)"),
        ({"positions": [[1, 2, 3], [4]]}, ValueError, "positions must be a rectangular"),
        ({"positions": [["1", "2", "3"]]}, TypeError, "positions must hold real"),
        ({"positions": [[0, 0, 0], [np.inf, 0, 0]]}, ValueError, "positions holds NaN"),
        ({"positions": [[1, 2, 3], [1, 2, 3]]}, ValueError, "bodies 0 and 1 coincide"),
        ({"masses": [1, 2, 3]}, ValueError, "masses must have shape"),
        ({"masses": [1, -2]}, ValueError, "masses must not be negative; body 1"),
        ({"masses": -1}, ValueError, "masses must be at least 0"),
        ({"masses": [1, np.nan]}, ValueError, "masses holds NaN"),
        ({"masses": 1e60, "dtype": "f4", "positions": np.float32(PAIR)}, ValueError, "overflow"),
        ({"softening": -1}, ValueError, "softening"),
        ({"G": np.nan}, ValueError, "G must be finite"),
        ({"dtype": int}, TypeError, "dtype"),
        ({"variant": "tree"}, ValueError, "variant"),
    ],
)
def test_bad_input(backend, arguments, error, message):
    arguments = {"positions": PAIR, "backend": backend} | arguments
    with pytest.raises(error, match=message):
        nbody.accelerations(**arguments)
    with pytest.raises(error, match=message):
        nbody.simulate(velocities=PAIR, dt=0.1, steps=1, **arguments)
    with pytest.raises(error, match=message):
        nbody.simulate(velocities=PAIR, dt=0.1, steps=0, **arguments)


@backends
@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"velocities": [[0, 0, 0]]}, ValueError, "velocities must have shape"),
        ({"velocities": np.full((2, 3), np.nan)}, ValueError, "velocities holds NaN"),
        ({"dt": np.inf}, ValueError, "dt"),
        ({"steps": 1.5}, TypeError, "steps"),
        ({"snapshot_every": 0}, ValueError, "snapshot_every"),
        ({"snapshot_every": 1, "steps": 10**14}, MemoryError, "bytes"),
        ({"velocities": [[1, 0, 0], [-1, 0, 0]], "masses": 0}, ValueError, "collided"),
    ],
)
def test_bad_runs(backend, arguments, error, message):
    defaults = {"velocities": PAIR, "dt": 0.25, "steps": 9, "backend": backend}
    with pytest.raises(error, match=message):
        nbody.simulate(PAIR, **defaults | arguments)


@backends
def test_a_result_beyond_the_type_asked_for(backend):
    with pytest.raises(ValueError, match="overflow float32"):
        nbody.accelerations(PAIR, 1e60, dtype="f4", backend=backend)


@backends
def test_coincident_bodies_are_fine_with_softening(error_of, backend):
    x = cloud(600, np.float32)[0]
    x[599] = x[5]
    assert error_of(x, softening=1e-3, backend=backend) < 1e-6
    with pytest.raises(ValueError, match="bodies 5 and 599 coincide"):
        nbody.accelerations(x, backend=backend)
