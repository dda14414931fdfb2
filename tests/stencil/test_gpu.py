import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import gpu, stencil
from study.stencil import cuda

pytestmark = pytest.mark.gpu


def test_the_published_run():
    result = stencil.simulate(1024, 100, backend="cuda")
    assert result.steps == 23173
    expected = (0.979365440892, 0.498185974162)
    assert (result.max, result.l2norm) == pytest.approx(expected, abs=1e-11)


@settings(max_examples=30)
@given(st.tuples(st.integers(2, 1100), st.integers(2, 1100)), st.integers(1, 300))
def test_all_kernels_give_the_same_bits(shape, steps):
    fields = gpu.to_device(np.random.default_rng(shape).random((2, *shape)))
    t_final = steps * stencil.Model().time_step(0.002)
    default, *others = (
        stencil.simulate(t_final=t_final, initial=fields, dx=0.002, variant=variant)
        for variant in (None, "streaming", "single")
    )
    for other in others:
        assert (other.excitation == default.excitation).all()
        assert (other.recovery == default.recovery).all()


@pytest.mark.parametrize("shape", [(1301, 1777), (2, 300_001), (300_001, 2)])
def test_large_and_skinny_grids(error_after, shape):
    assert error_after(shape, 14, backend="cuda") < 1e-12


@pytest.mark.parametrize(
    ("limits", "variant"),
    [
        ({"multiprocessors": 40, "shared_per_block": 48 << 10}, "resident"),
        ({"multiprocessors": 4, "fp64_lanes": 64, "bandwidth": 1e10}, "streaming"),
        ({"cooperative": False, "fp64_lanes": 2, "bandwidth": 1e12}, "single"),
    ],
)
def test_smaller_cards(error_after, limits, variant):
    limits["multiprocessors"] = min(
        limits.get("multiprocessors", 99), gpu.current_device().multiprocessors
    )
    with gpu.limited(**limits):
        assert cuda.default_variant(301, 301, 8, gpu.current_device()) == variant
        assert error_after((301, 301), 31, backend="cuda") < 1e-12


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_cupy_in_gives_cupy_out(backend):
    host = np.random.default_rng(2).random((2, 40, 40))
    options = {"t_final": 3, "snapshots": [1], "stimuli": [(1, host[0] > 0.5)], "backend": backend}
    fields = gpu.to_device(host)
    result, plain = (stencil.simulate(initial=each, **options) for each in (fields, host))
    assert gpu.is_device_array(result.excitation) and gpu.is_device_array(result.snapshots)
    assert np.array_equal(result.excitation.get(), plain.excitation)
    assert np.array_equal(fields.get(), host)


def test_device_memory_is_about_four_fields():
    cupy = gpu.xp()
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        stencil.simulate(3000, 0.01, snapshots=[0.005], stimuli=[(0, np.s_[:9])])
    assert pool.total_bytes() <= 4.2 * 8 * 3000**2
