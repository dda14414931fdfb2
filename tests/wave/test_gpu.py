from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import compilations

from study import gpu, wave
from study.wave import engines, experiment, peers, reference

pytestmark = pytest.mark.gpu
BOX = {"spacing": 1.0, "depth": 12.0, "z": np.linspace(-12, 0, 16)}


def sea(nx, ny):
    state = {"significant_height": 1, "peak_period": 7, "seed": 0}
    return wave.jonswap((5, nx, ny), spacing=4.0, dt=0.1, depth=20, **state)


def assert_flows_agree(surface, **options):
    where = {"depth": 20, "z": np.linspace(-20, 1, 18)} | options
    here, there = (wave.kinematics(surface, **where, backend=b) for b in ("cpu", "cuda"))
    assert here.u.notnull().any()
    np.testing.assert_allclose(there.to_array(), here.to_array(), rtol=1e-6, atol=1e-6)
    for name, values in here.items():
        size = max(1e-3, float(abs(values).fillna(0).max()))
        np.testing.assert_allclose(there[name], values, rtol=0, atol=1e-7 * size, err_msg=name)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "shape",
    [
        (128, 128, 40),
        (3001, 20, 20),
        (7, 2048, 40),
        (15, 360, 420),
        (6, 2, 2000),
        (45, 127, 131),
        (40, 257, 263),
        (90, 256, 128),
        (9, 4099, 5),
    ],
)
def test_whole_fields(matches_reference, shape, dtype):
    matches_reference(shape, dtype, backend="cuda")


@pytest.mark.parametrize("shared", [48 << 10, 99 << 10])
def test_a_smaller_card(matches_reference, shared):
    with gpu.limited(shared_per_block=shared, multiprocessors=20, cooperative=False):
        for variant in ("sums", "fused", "chirp"):
            matches_reference((13, 256, 500), backend="cuda", variant=variant)
        for shape in [(300, 40, 31), (3, 2039, 211)]:
            matches_reference(shape, backend="cuda")
        matches_reference((900, 40, 30), z=np.linspace(-9000, 0, 900), depth=np.inf, backend="cuda")
        assert_flows_agree(sea(32, 24), order=3)


@pytest.mark.parametrize(
    ("variant", "sides"),
    [
        (
            "fused",
            [
                n
                for a, b, c, d in np.ndindex(10, 4, 3, 2)
                if 4 <= (n := 2 * 2**a * 3**b * 5**c * 7**d) <= 700
            ],
        ),
        ("sums", range(1, 513)),
        ("chirp", range(1, 2049)),
        (None, range(1, 400)),
    ],
)
def test_many_sizes_share_their_kernels(variant, sides):
    random, xp = np.random.default_rng(0), gpu.xp()
    for each, shape in [("sums", (4, 4)), ("fused", (4, 4)), ("chirp", (4, 4)), ("cufft", (3, 3))]:
        wave.potential(xp.zeros(shape), **BOX, variant=each)
    wave.potential(xp.zeros((64, 64)), **BOX | {"z": np.linspace(-1, 0, 4000)})
    with compilations() as compiled:
        for _ in range(12):
            nz, plane = (
                random.integers(2, 12 if variant == "chirp" else 200),
                random.choice(sides, 2),
            )
            rate, z = (
                xp.asarray(random.normal(size=plane)),
                np.linspace(-9 * random.random(), 0, nz),
            )
            ours, theirs = (
                wave.potential(rate, **BOX | {"z": z}, variant=v) for v in (variant, "cufft")
            )
            assert abs(ours - theirs).max() < 1e-13 * abs(theirs).max(), (nz, plane)
    assert not compiled


def test_device_arrays_stay_there_on_any_stream_and_thread():
    xp, frames = gpu.xp(), np.random.default_rng(0).normal(size=(4, 15, 21))
    on_device = xp.asarray(frames)  # every other frame is misaligned for cuFFT
    gpu.synchronize()

    def solve(i):
        with xp.cuda.Stream(non_blocking=True):
            field = wave.potential(on_device[i], **BOX | {"z": xp.asarray(BOX["z"])})
            assert isinstance(field, xp.ndarray)
            return field.get()

    for frame, field in zip(frames, ThreadPoolExecutor(2).map(solve, range(4)), strict=True):
        assert abs(field - reference.potential(frame, (1, 1), 12, BOX["z"])).max() < 1e-13
    assert (on_device.get() == frames).all()
    assert isinstance(wave.potential(on_device[0].T, **BOX, backend="cpu"), xp.ndarray)


def test_little_memory_is_kept_between_calls():
    xp = gpu.xp()
    surface, pool = sea(512, 384), xp.cuda.MemoryPool()
    with xp.cuda.using_allocator(pool.malloc):
        wave.potential(xp.zeros((1024, 1000)), **BOX | {"z": np.linspace(-12, 0, 100)})
        wave.kinematics(surface, depth=20, z=-1, order=3, cutoff=1, frames=2)
    xp.fft.config.get_plan_cache().clear()
    assert pool.used_bytes() < 32 << 20 < pool.total_bytes()


def test_calls_in_a_row_do_not_disturb_each_other():
    rate = gpu.to_device(np.random.default_rng(0).normal(size=(512, 512)))
    levels = [np.linspace(-depth, 0, 64) for depth in (12, 3, 12, 3)]
    a, b, c, d = (wave.potential(rate, **BOX | {"z": z}) for z in levels)
    assert (a == c).all() and (b == d).all() and not (a == b).all()


@pytest.mark.parametrize(
    "shape",
    [
        (128, 128, 40),
        (8, 1024, 1024),
        (64, 250, 251),
        (32, 509, 1013),
        (16, 40, 16384),
        (20, 4099, 61),
    ],
)
def test_scratch_is_no_larger_than_the_output(shape):
    xp = gpu.xp()
    rate, pool = xp.zeros(shape[1:]), xp.cuda.MemoryPool()
    with xp.cuda.using_allocator(pool.malloc):
        field = wave.potential(rate, **BOX | {"z": np.linspace(-12, 0, shape[0])})
    assert field.nbytes <= pool.total_bytes() <= 2 * field.nbytes


@pytest.mark.parametrize("tuned", [False, True])
def test_the_cupy_peer_matches_numpy(tuned):
    p = experiment.Problem((5, 24, 15), "float64", even=False, seed=1)
    field = peers.cupy_pipeline(p.basin, p.z, tuned)(gpu.to_device(p.rate))
    assert abs(field.get() - p.answer("cpu")).max() < 1e-13


@pytest.mark.parametrize(
    "options",
    [{}, {"order": 3}, {"z": "surface", "order": 2}, {"stretching": False}],
)
@pytest.mark.parametrize("plane", [(64, 48), (45, 1), (37, 41)])
def test_kinematics_agrees_with_the_cpu(plane, options):
    assert_flows_agree(sea(*plane), **options)


@pytest.mark.parametrize(("nx", "ny"), [(64, 64), (85, 1), (67, 71)])
def test_kinematics_of_a_patch(nx, ny):
    assert_flows_agree(sea(160, 160 if ny > 1 else 1)[:, :nx, :ny], edges="taper")


def test_kinematics_in_batches(monkeypatch):
    monkeypatch.setattr(engines.Cuda, "batch_bytes", 5 << 20)
    assert_flows_agree(sea(33, 31))


@pytest.mark.parametrize("piece", [1, 30_000])
def test_planes_are_transformed_a_few_at_a_time(monkeypatch, piece):
    monkeypatch.setattr(engines, "PIECE_BYTES", piece)
    planes = np.random.default_rng(0).normal(size=(3, 5, 31, 27))
    engine = engines.Cuda(gpu.current_device(), (0, 0))
    back = engine.backward(engine.forward(gpu.to_device(planes)), (31, 27))
    assert np.allclose(back.get() / (31 * 27), planes, rtol=0, atol=1e-14)
