import numpy as np
import pytest
import xarray as xr

from study import wave
from study.bench.draws import Way
from study.wave import engines, experiment, reference, steady, surfaces, untuned

GRID = {"spacing": (2.0, 3.0), "dt": 0.1, "depth": 8.0}
WHERE = {"depth": 8.0, "z": [-8.0, -3.0, -0.5, 0.11]}
SURFACE = wave.plain_wave((9, 24, 16), **GRID, amplitude=0.2, waves=(2, -1))
SEA = {"spacing": 6.0, "dt": 0.25, "depth": 40.0, "significant_height": 3, "peak_period": 8}


@pytest.fixture(scope="module")
def flow():
    return wave.kinematics(SURFACE, **WHERE)


@pytest.mark.parametrize("depth", [3.0, np.inf])
@pytest.mark.parametrize("method", [{}, {"stretching": False}, {"order": 3}])
def test_a_low_wave_has_airys_flow(depth, method):
    a, z = 1e-7, np.array([-3.0, -1.0, -0.01])
    surface = wave.plain_wave((9, 24, 16), **GRID | {"depth": depth}, amplitude=a, waves=(2, -1))
    flow = wave.kinematics(surface, depth=depth, z=z, frames=4, **method).isel(t=0)
    kx, ky = 2 * np.pi * 2 / 48, -2 * np.pi / 48
    k = np.hypot(kx, ky)
    omega = surfaces.frequency(k, depth)
    phase = kx * surface.x.values[:, None] + ky * surface.y.values - omega * 0.4
    size = a * omega * reference.airy(k, depth, z)
    expected = {
        "potential": size * np.sin(phase),
        "u": kx * size * np.cos(phase),
        "v": ky * size * np.cos(phase),
        "w": k * np.tanh(k * (z[:, None, None] + depth)) * size * np.sin(phase),
        "pressure": 1025 * omega * size * np.cos(phase),
    }
    for name, values in expected.items():
        assert abs(flow[name] - values).max() < 1e-6 * abs(values).max(), name
    assert flow.residual < 1e-6


def test_wheeler_maps_the_column_onto_still_water(flow):
    k = 2 * np.pi * np.hypot(2, 1) / 48
    stretched = (flow.z - SURFACE) / (1 + SURFACE / 8)
    expected = 1025 * 9.81 * SURFACE * np.cosh(k * (stretched + 8)) / np.cosh(k * 8)
    assert abs(flow.pressure - expected).max() < 1e-7 * expected.max()


def test_the_result_is_labelled_and_masked_exactly_in_the_air(flow):
    assert flow.u.dims == ("t", "z", "x", "y")
    units = [flow[name].units for name in ("potential", "u", "v", "w", "pressure", "z")]
    assert units == ["m2 s-1", "m s-1", "m s-1", "m s-1", "Pa", "m"]
    air = flow.z > SURFACE
    assert air.any() and (flow.w.isnull() == air).all() and (flow.pressure.isnull() == air).all()


def test_the_result_shares_nothing_with_the_surface():
    surface = SURFACE.copy(deep=True)
    flow = wave.kinematics(surface, **WHERE)
    flow.elevation.values[:] = 0
    flow.x.attrs["units"] = flow.t.attrs["units"] = "changed"
    xr.testing.assert_identical(surface, SURFACE)


def test_a_tide_only_moves_the_datum(flow):
    raised = wave.kinematics(SURFACE + 2, depth=6.0, z=np.add(WHERE["z"], 2))
    np.testing.assert_allclose(raised.u, flow.u, atol=1e-11)
    np.testing.assert_allclose(raised.pressure, flow.pressure + 1025 * 9.81 * 2, atol=1e-7)


@pytest.mark.parametrize(
    ("steepness", "errors"),
    [
        (0.1, (0.11, 0.07, 6e-5, 8e-8)),
        (0.2, (0.27, 0.15, 7e-3, 1e-4)),
        (0.3, (0.62, 0.24, 0.18, 9e-3)),
    ],
)
@pytest.mark.parametrize("depth", [np.pi, 10.0])
def test_errors_against_raschiis_fenton_waves(steepness, errors, depth):
    raschii = pytest.importorskip("raschii")
    exact = raschii.FentonWave(height=2 * steepness, depth=depth, length=2 * np.pi, N=24)
    t, x = 0.01 * np.arange(-4, 5), np.arange(64) * 2 * np.pi / 64
    heights = np.array([exact.surface_elevation(x, each) for each in t])
    truth = exact.velocity(x, heights[4], all_points_wet=True)
    surface = xr.DataArray(heights - depth, {"t": t, "x": x})
    methods = [{"stretching": False}, {}, {"order": 5}, {"order": 8}]
    for method, expected in zip(methods, errors, strict=True):
        for cutoff in (8, None):
            flow = wave.kinematics(
                surface, depth=depth, z="surface", frames=4, cutoff=cutoff, **method
            )
            error = np.linalg.norm(np.c_[flow.u[0], flow.w[0]] - truth) / np.linalg.norm(truth)
            assert error < 1.5 * expected
            assert 0.5 < flow.residual.item() / error < 2
    ours = steady.steady_wave(steepness, depth)
    assert abs(np.transpose(ours.flow(x, heights[4] - depth)[1:]) - truth).max() < 1e-6


def test_the_expansion_gives_the_flow_and_pressure_inside_a_steep_wave():
    exact, z = steady.steady_wave(0.2), np.array([-3.0, -1.0, -0.1, 0.1, 0.2])
    flow = wave.kinematics(exact.surface(), depth=np.pi, z=z, order=8, frames=4, density=1).isel(
        t=0
    )
    _, u, w = exact.flow(*np.meshgrid(flow.x, z))
    crest = exact.flow(np.zeros(1), exact.heights[:1])[1]
    head = 9.81 * exact.heights[0] + (crest - exact.speed) ** 2 / 2  # Bernoulli's, for steady flow
    assert max(abs(flow.u - u).max(), abs(flow.w - w).max()) < 2e-5
    assert abs(flow.pressure - (head - ((u - exact.speed) ** 2 + w**2) / 2)).max() < 1e-4
    assert experiment.surface_error(exact, order=8) < 1e-5


def test_a_steep_wave_may_run_obliquely():
    exact, turn = steady.steady_wave(0.2), np.array([0.6, 0.8])
    t, (x, y) = 0.005 * np.arange(-4, 5), np.arange(32) * 2 * np.pi / 32 / turn[:, None]
    along = turn[0] * x[:, None] + turn[1] * y
    heights = exact.elevation(along - exact.speed * t[:, None, None])
    surface = xr.DataArray(heights, {"t": t, "x": x, "y": y})
    flow = wave.kinematics(surface, depth=np.pi, z="surface", order=8, frames=4).isel(t=0)
    forward = exact.flow(along, heights[4])[1]
    np.testing.assert_allclose([flow.u, flow.v], turn[:, None, None] * forward, atol=2e-5)


@pytest.mark.parametrize(
    "options", [{}, {"depth": np.inf}, {"order": 4}, {"order": 3, "cutoff": 5.0}]
)
def test_the_whole_array_peer_gives_the_same_flow(options):
    job = untuned.flow_draw(
        "tiny", (9, 20, 24, 21), Way("cpu", "NumPy", "float64"), 0, **options
    ).build()
    flow = job.ours.prepare(job.case).run()
    assert untuned.flow_error(flow, job.case.answer) < untuned.FLOW_TOLERANCE
    assert (
        untuned.flow_error(flow.assign(w=flow.w * 1.00001), job.case.answer)
        > untuned.FLOW_TOLERANCE
    )


@pytest.mark.parametrize("options", [{}, {"order": 3}, {"edges": "taper"}])
def test_batches_and_threads_change_nothing(options, monkeypatch):
    together = wave.kinematics(SURFACE, **WHERE, **options, backend="cpu")
    monkeypatch.setattr(engines.Cpu, "batch_bytes", 1 << 20)
    apart = wave.kinematics(SURFACE, **WHERE, **options, backend="cpu", variant="serial")
    xr.testing.assert_allclose(apart, together, atol=1e-9)


@pytest.mark.parametrize("order", [1, 2])
def test_a_level_on_the_bed_or_in_the_air_alone(order):
    bed, air = (wave.kinematics(SURFACE, depth=8, z=z, order=order) for z in (-8, 5))
    assert abs(bed.w).max() < 1e-12 and bed.u.notnull().all() and air.u.isnull().all()


def test_an_expansion_that_diverges_is_masked():
    surface = steady.steady_wave(0.3).surface()
    with pytest.warns(RuntimeWarning, match="expansion fails"):
        flow = wave.kinematics(surface, depth=np.pi, z=-1, order=4, cutoff=24, frames=4)
    assert flow.u.isnull().all() and flow.residual > 0.5


def test_frames_whose_rate_is_unsure_are_masked():
    surface = wave.plain_wave((15, 24, 1), **GRID | {"dt": 0.8}, amplitude=0.1, waves=(2, 0))
    with pytest.warns(RuntimeWarning, match="2 of 15 frames"):
        flow = wave.kinematics(surface, depth=8, z=-1)
    assert flow.u[[0, -1]].isnull().all() and flow.u[1:-1].notnull().all()


def test_a_given_rate_needs_only_one_frame(flow):
    ahead, behind = (SURFACE.isel(t=i, drop=True) for i in (5, 3))
    rate = ((ahead - behind) / 0.2).assign_attrs(units="m/s")
    single = wave.kinematics(SURFACE.isel(t=4), **WHERE, rate=rate)
    np.testing.assert_allclose(single.u, flow.u[4], atol=2e-3)


def test_a_patch_is_refused_or_estimated_in_its_middle():
    sea, where = wave.jonswap((7, 160, 160), **SEA, seed=1), {"depth": 40, "z": [-39, -5, 0]}
    cut = {"x": slice(20, 84), "y": slice(50, 114)}
    with pytest.raises(ValueError, match="not periodic along x and y"):
        wave.kinematics(sea.isel(cut), **where)
    truth = wave.kinematics(sea, **where, frames=3).isel(cut)
    patch = wave.kinematics(sea.isel(cut), **where, frames=3, edges="taper")
    assert patch.tapered == "xy" and patch.potential.isnull().all()
    assert patch.u.isel(x=slice(20)).isnull().all() and patch.u[0, 1, 32, 32].notnull()
    assert (patch.u.count(("x", "y")) > 0).equals(patch.edge_error <= 0.1)
    error, size = (sum((f[c] ** 2).mean(("x", "y")) for c in "uvw") for f in (patch - truth, truth))
    assert not (np.sqrt(error / size) > 2 * patch.edge_error).any()


def test_a_standing_wave_at_rest_is_not_masked():
    shape = {"amplitude": 0.05, "standing": True, "omega": np.pi / 2}
    surface = wave.plain_wave((25, 24, 16), **GRID, **shape)
    flow = wave.kinematics(surface, depth=8, z=-1, order=3, frames=20)
    assert flow.residual < 1e-6 and abs(flow.u.values).max() < 1e-12


def test_still_water_has_no_flow():
    flow = wave.kinematics(0 * SURFACE, depth=8, z=[-1, 0], order=3)
    assert all((flow[name] == 0).all() for name in ("u", "w", "pressure", "residual"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"depth": 0}, "depth"),
        ({"z": [-9]}, "below the bed"),
        ({"z": "top"}, "z must"),
        ({"depth": 0.1, "z": 0}, "surface falls"),
        ({"order": 0}, "order"),
        ({"order": 1000}, "order"),
        ({"edges": "mirror"}, "edges"),
        ({"frames": 9}, "frames"),
        ({"frames": slice(0)}, "frames"),
        ({"surface": SURFACE[:2]}, "three frames"),
        ({"surface": SURFACE * (-1) ** xr.DataArray(range(9), dims="t")}, "too far apart"),
        ({"rate": SURFACE[1:].drop_attrs()}, "same coordinates"),
    ],
)
def test_bad_input_is_named(change, words):
    with pytest.raises(ValueError, match=words):
        wave.kinematics(**{"surface": SURFACE, **WHERE, **change})
