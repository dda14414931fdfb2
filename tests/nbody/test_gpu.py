from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from study import gpu, nbody
from study.nbody import album, cuda, launches, reference, systems

pytestmark = pytest.mark.gpu


def error_against_cpu(x, masses=None, **options):
    """The CPU back end in float64 stands for the reference, which is too slow at these sizes."""
    found = nbody.accelerations(x, masses, backend="cuda", **options)
    exact = nbody.accelerations(x, masses, dtype="f8", G=options.get("G", 1), backend="cpu")
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def cloud(n, dtype="f4"):
    rng = np.random.default_rng(n)
    return rng.uniform(-1, 1, (n, 3)).astype(dtype), rng.random(n).astype(dtype)


@pytest.mark.parametrize("n", [33, 641, 1280, 9001, 60_013])
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-6), ("f8", 1e-14)])
def test_pairs(n, dtype, tolerance):
    x, masses = cloud(n, dtype)
    for each in (None, masses, np.full(n, 0.3, dtype)):
        assert error_against_cpu(x, each, variant="pairs") < tolerance


@pytest.mark.parametrize("n", [20_000, 50_001])
def test_float32_in_si_units_and_far_from_the_origin(n):
    x, masses = cloud(n, "f8")
    assert error_against_cpu((1e20 * x).astype("f4"), (1e30 * masses).astype("f4"), G=7e-11) < 1e-6
    assert error_against_cpu((1e15 * x).astype("f4"), 1e30) < 1e-6
    assert error_against_cpu(x + 1e8, masses, dtype="f4") < 1e-6


@pytest.mark.parametrize("star", [0, 20_000])
def test_a_star_does_not_swamp_its_dust(star):
    x, masses = cloud(40_000)[0], np.full(40_000, 2e-8)
    x[star], masses[star] = (0, 0, 9), 1
    assert error_against_cpu(x, masses) < 1e-5


@pytest.mark.parametrize("variant", [None, *cuda.VARIANTS])
@pytest.mark.parametrize("cooperative", [True, False])
@pytest.mark.parametrize("n", [300, 5003])
def test_a_smaller_card(variant, cooperative, n):
    x, masses = cloud(n)
    options = {"dt": 1e-4, "steps": 3, "softening": 0.1, "snapshot_every": 2, "energy_every": 2}
    expected = nbody.simulate(x, x, masses, dtype="f8", backend="cpu", **options)
    nbody.accelerations(x, masses, variant=variant)  # its plan must not outlive the whole card
    with gpu.limited(multiprocessors=5, shared_per_block=48 << 10, cooperative=cooperative):
        assert error_against_cpu(x, masses, variant=variant) < 1e-6
        found = nbody.simulate(x, x, masses, variant=variant, **options)
        energy = nbody.energy(x, x, masses, softening=0.1)
    assert np.allclose(found.snapshot_velocities, expected.snapshot_velocities, rtol=0, atol=1e-5)
    assert [energy, *found.energies] == pytest.approx(expected.energies[[0, 0, 1, 2]], rel=1e-6)


def test_more_snapshots_and_energies_than_the_buffers_hold(monkeypatch):
    x, v, masses = (each.astype("f4") for each in systems.plummer(3000))
    options = {"dt": 0.01, "steps": 100, "softening": 0.1, "snapshot_every": 3, "energy_every": 1}
    whole = nbody.simulate(x, v, masses, **options)
    monkeypatch.setattr(album, "BATCH_BYTES", 9 * x.nbytes)
    assert np.array_equal(nbody.simulate(x, v, masses, **options).snapshots, whole.snapshots)
    final = nbody.energy(whole.positions, whole.velocities, masses, softening=0.1)
    assert whole.energies[-1] == pytest.approx(final, rel=1e-6)
    assert abs(whole.energies / final - 1).max() < 1e-4 and len(set(whole.energies)) > 90


def test_the_same_bits_on_every_run_from_any_thread():
    x = gpu.to_device(cloud(70_001)[0])
    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(lambda _: nbody.accelerations(x).get(), range(6))
    assert all(np.array_equal(first, other) for other in others)


def test_one_launch_for_all_steps_gives_the_bits_of_a_launch_for_each():
    x, v, masses = (each.astype("f4") for each in systems.plummer(1024))
    results = []
    for cooperative in (True, False):
        with gpu.limited(cooperative=cooperative):
            results.append(nbody.simulate(x, v, masses, dt=0.01, steps=101, softening=0.05))
    assert np.array_equal(results[0].positions, results[1].positions)


@pytest.mark.parametrize(("dtype", "real"), [("f4", "f4"), ("f8", "f4"), ("f8", "f8")])
def test_turning_as_the_pairs_are_gathered_gives_the_bits_of_turning_apart(
    monkeypatch, dtype, real
):
    x, v, masses = (each.astype(dtype) for each in systems.plummer(5003))
    options = {"dt": 0.01, "steps": 201, "softening": 0.05, "dtype": real, "variant": "pairs"}
    runs = [options, options | {"snapshot_every": 21, "energy_every": 50}]
    runs += [options | {"dt": 0.02}, options]  # which must not, and may, replay the first's graph
    together = [nbody.simulate(x, v, masses, **each) for each in runs]
    monkeypatch.setattr(launches, "stepping", lambda *_: None)
    for found, each in zip(together, runs, strict=True):
        apart = nbody.simulate(x, v, masses, **each)
        for name in ("positions", "velocities", "snapshots", "snapshot_velocities", "energies"):
            assert np.array_equal(getattr(found, name), getattr(apart, name))


def test_a_large_run_conserves_energy():
    x, v, masses = (each.astype("f4") for each in systems.plummer(20_000))
    result = nbody.simulate(x, v, masses, dt=0.01, steps=100, softening=0.05, energy_every=50)
    assert abs(result.energies / result.energies[0] - 1).max() < 1e-5
    assert abs(masses @ (result.velocities - v)).max() < 1e-6


@pytest.mark.parametrize("n", [20_000, 50_001])
def test_bad_values_in_large_systems(n):
    x, masses = cloud(n)
    x[-1] = x[3]
    with pytest.raises(ValueError, match=f"bodies 3 and {n - 1} coincide"):
        nbody.accelerations(x)
    masses[77] = -1
    with pytest.raises(ValueError, match="negative; body 77"):
        nbody.accelerations(x, masses, softening=0.1)


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_cupy_in_gives_cupy_out(backend):
    host = systems.plummer(40)
    x, v, masses = map(gpu.to_device, host)
    a = nbody.accelerations(x, masses, backend=backend)
    assert np.allclose(a.get(), reference.accelerations(host[0], host[2]))
    options = {"dt": 0.01, "steps": 4, "snapshot_every": 2, "energy_every": 2, "backend": backend}
    result, plain = nbody.simulate(x, v, masses, **options), nbody.simulate(*host, **options)
    assert np.array_equal(result.snapshots.get(), plain.snapshots)
    assert np.array_equal(result.velocities.get(), plain.velocities)
    assert np.array_equal(x.get(), host[0]) and np.array_equal(v.get(), host[1])


def test_device_memory_is_linear_in_n():
    cupy, n = gpu.xp(), 300_000
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        nbody.accelerations(cloud(n)[0], softening=0.01)
    assert pool.total_bytes() < 1500 * n
