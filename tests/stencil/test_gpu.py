from concurrent.futures import ThreadPoolExecutor
from itertools import starmap

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import compilations

from study import gpu, stencil
from study.stencil import cuda, layouts

pytestmark = pytest.mark.gpu


def test_the_published_run():
    result = stencil.simulate(1024, 100, backend="cuda")
    assert result.steps == 23173
    expected = (0.979365440892, 0.498185974162)
    assert (result.max, result.l2norm) == pytest.approx(expected, abs=1e-11)


@settings(max_examples=30)
@given(
    st.tuples(st.integers(2, 1100), st.integers(2, 1100)),
    st.integers(2, 300),
    st.sampled_from(["float64", "float32"]),
)
@example((1024, 1024), 301, "float32")
@example((1249, 1201), 40, "float64")
@example((600, 555), 101, "float64")
def test_all_kernels_give_the_same_bits(eventful, gap, shape, steps, dtype):
    call = eventful(shape, steps) | {"dtype": dtype}
    call["initial"] = gpu.to_device(call["initial"], dtype)
    plain = stencil.simulate(**call, variant="single")
    for variant in (None, "streaming", "tiled"):
        result = stencil.simulate(**call, variant=variant)
        assert gap(result, plain) == 0
        assert (result.max, result.l2norm) == pytest.approx((plain.max, plain.l2norm), 1e-5)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_size_of_resident_tile(monkeypatch, eventful, gap, dtype):
    device, itemsize = gpu.current_device(), np.dtype(dtype).itemsize
    for bands in starmap(layouts.Bands, layouts.BANDS[itemsize]):
        shape = (2 * bands.tall + 5, 301)
        if not (device.cooperative and bands.fits(layouts.Grid(*shape, itemsize, device))):
            continue
        monkeypatch.setattr(layouts, "choose_resident", lambda _, bands=bands: bands)
        call = eventful(shape, 25) | {"dtype": dtype}
        for each in (call, call | {"stimuli": [], "snapshots": []}):
            result, plain = (stencil.simulate(**each, variant=v) for v in ("resident", "single"))
            assert gap(result, plain) == 0


def test_another_stream_and_changed_fields():
    fields = tuple(gpu.to_device(np.random.default_rng(5).random((2, 150, 150))))
    before = stencil.simulate(t_final=2, initial=fields)
    fields[0][...] = 0
    gpu.synchronize()
    with gpu.xp().cuda.Stream(non_blocking=True):
        assert stencil.simulate(t_final=2, initial=fields).max == 0 < before.max


@pytest.mark.parametrize("shape", [(90, 70), (700, 600), (1500, 1500)])
def test_events_over_several_pieces(monkeypatch, eventful, gap, shape):
    monkeypatch.setattr(cuda, "PIECE_SECONDS", 1e-4)
    call = eventful(shape, 61)
    assert gap(stencil.simulate(**call), stencil.simulate(**call, backend="cpu")) < 1e-12


def test_new_sizes_and_constants_compile_nothing():
    for n in (101, 650, 1700):
        stencil.simulate(n, 0.05, snapshots=[0.02])
    with compilations() as found:
        for n in (103, 661, 1711):
            stencil.simulate(n, 0.06, model={"a": 0.11}, snapshots=[0.01])
    assert not found


def test_threads_do_not_share_a_summary():
    def norm(level):
        fields = gpu.to_device(np.full((2, 30, 30), level))
        return stencil.simulate(t_final=1, initial=fields).l2norm

    levels = np.linspace(0, 1, 64)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(norm, levels)) == list(map(norm, levels))


@pytest.mark.parametrize("shape", [(1301, 1777), (2, 300_001), (300_001, 2)])
def test_large_and_skinny_grids(error_after, shape):
    assert error_after(shape, 14, backend="cuda") < 1e-12


@pytest.mark.parametrize(
    ("limits", "side", "variant"),
    [
        ({"multiprocessors": 40, "shared_per_block": 48 << 10}, 101, "resident"),
        ({"multiprocessors": 40, "shared_per_block": 48 << 10}, 301, "resident"),
        ({"multiprocessors": 4, "fp64_lanes": 64, "bandwidth": 1e10}, 301, "streaming"),
        ({"cooperative": False, "shared_per_block": 48 << 10}, 101, "tiled"),
        ({"cooperative": False}, 20, "resident"),
        ({"cooperative": False, "fp64_lanes": 2, "multiprocessors": 8}, 301, "single"),
    ],
)
def test_smaller_cards(eventful, gap, limits, side, variant):
    if limits.get("multiprocessors", 0) > gpu.current_device().multiprocessors:
        pytest.skip("this card is smaller still")
    call = eventful((side, side), 31)
    expected = stencil.simulate(**call)  # which leaves a plan that must not be used again
    with gpu.limited(**limits):
        result = stencil.simulate(**call)
    assert result.variant == variant
    assert gap(result, expected) == 0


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


@pytest.mark.parametrize("t_final", [0, 1])
@pytest.mark.parametrize("variant", cuda.VARIANTS)
def test_a_later_call_leaves_an_earlier_result_alone(variant, t_final):
    one, other = np.random.default_rng(1).random((2, 2, 120, 120))
    options = {"t_final": t_final, "snapshots": [0], "variant": variant}
    first = stencil.simulate(initial=(gpu.to_device(one[0]), one[1]), **options)
    before = [each.get() for each in (first.excitation, first.recovery, first.snapshots)]
    stencil.simulate(initial=(gpu.to_device(other[0]), other[1]), **options)
    after = [each.get() for each in (first.excitation, first.recovery, first.snapshots)]
    assert all(map(np.array_equal, before, after))
