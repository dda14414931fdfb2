from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from study import gpu, wave
from study.gpu import cache
from study.wave import cuda, experiment, peers, reference

pytestmark = pytest.mark.gpu
BOX = {"spacing": 1.0, "depth": 12.0, "z": np.linspace(-12, 0, 16)}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "shape",
    [(128, 128, 40), (3001, 20, 20), (7, 2048, 40), (15, 360, 420), (6, 2, 2000), (45, 127, 131)],
)
def test_whole_fields(matches_reference, shape, dtype):
    matches_reference(shape, dtype, backend="cuda")


@pytest.mark.parametrize("shared", [48 << 10, 99 << 10])
def test_a_smaller_card(matches_reference, shared):
    with gpu.limited(shared_per_block=shared, multiprocessors=20):
        matches_reference((13, 256, 200), backend="cuda", variant="fused")


def test_many_smooth_sizes_share_one_kernel():
    random, xp = np.random.default_rng(0), gpu.xp()
    smooth = [2**a * 3**b * 5**c * 7**d for a, b, c, d in np.ndindex(10, 4, 3, 2)]
    sides = [n for n in smooth if 2 <= n <= 700]
    for count in range(20):
        nz, nx, ny = random.integers(2, 60), random.choice(sides), 2 * random.choice(sides)
        rate, z = xp.asarray(random.normal(size=(nx, ny))), np.linspace(-9, 0, nz)
        ours, theirs = (wave.potential(rate, **BOX | {"z": z}, variant=v) for v in cuda.VARIANTS)
        assert abs(ours - theirs).max() < 1e-13 * abs(theirs).max(), (nz, nx, ny)
        if count == 0:
            compiled = cache.compile_seconds
    assert cache.compile_seconds == compiled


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


def test_calls_in_a_row_do_not_disturb_each_other():
    rate = gpu.to_device(np.random.default_rng(0).normal(size=(512, 512)))
    levels = [np.linspace(-depth, 0, 64) for depth in (12, 3, 12, 3)]
    a, b, c, d = (wave.potential(rate, **BOX | {"z": z}) for z in levels)
    assert (a == c).all() and (b == d).all() and not (a == b).all()


@pytest.mark.parametrize(
    "shape", [(128, 128, 40), (8, 1024, 1024), (64, 250, 251), (32, 509, 1013), (16, 40, 16384)]
)
def test_scratch_is_no_larger_than_the_output(shape):
    xp = gpu.xp()
    rate, pool = xp.zeros(shape[1:]), xp.cuda.MemoryPool()
    with xp.cuda.using_allocator(pool.malloc):
        field = wave.potential(rate, **BOX | {"z": np.linspace(-12, 0, shape[0])})
    assert field.nbytes < pool.total_bytes() <= 2 * field.nbytes


@pytest.mark.parametrize("tuned", [False, True])
def test_the_cupy_peer_matches_numpy(tuned):
    p = experiment.Problem((5, 24, 15), "float64", even=False, seed=1)
    field = peers.cupy_pipeline(p.basin, p.z, tuned)(gpu.to_device(p.rate))
    assert abs(field.get() - p.answer("cpu")).max() < 1e-13


def test_kinematics_agrees_with_the_cpu():
    state = {"significant_height": 2, "peak_period": 7, "seed": 0}
    sea = wave.jonswap((5, 64, 48), spacing=4.0, dt=0.2, depth=20, **state)
    where = {"depth": 20, "z": np.linspace(-20, 1, 8), "frames": 2}
    for order in (1, 3):
        here, there = (
            wave.kinematics(sea, **where, order=order, backend=b) for b in ("cpu", "cuda")
        )
        np.testing.assert_allclose(there.to_array(), here.to_array(), atol=1e-8)
