import numpy as np
import pytest
from support import notebook

from study import gpu, shoc
from study.shoc import cuda, reference
from study.shoc.benchmarks import bus, fft, flops, md5, texture, triad
from study.shoc.model import Space
from study.shoc.solver import MD5_VARIANTS

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_fft512(dtype):
    x = np.random.default_rng(0).standard_normal((3, 1024)).view(complex).astype(dtype)
    before = x.copy()
    error = abs(shoc.fft512(x, backend="cuda") - reference.fft512(x)).max()
    assert error < 300 * np.finfo(dtype).eps
    assert np.array_equal(x, before)


def test_fft_in_place(error_of):
    (case,) = fft.sweep((2,), 0)
    assert error_of(fft.variants()[0], case) < fft.TOLERANCE


@pytest.mark.parametrize("variant", MD5_VARIANTS)
@pytest.mark.parametrize(("space", "index"), [((1, 3), 2), ((3, 5), 124), ((6, 2), 37)])
def test_md5_search(variant, space, index):
    digest = reference.digest(index, *space)
    assert shoc.md5_search(digest, *space, backend="cuda", variant=variant) == index
    assert shoc.md5_search(digest[::-1], *space, backend="cuda", variant=variant) is None


def test_threads_that_take_several_keys_miss_none(monkeypatch):
    monkeypatch.setattr(cuda, "THREADS_TO_FILL", 5)
    with gpu.limited(multiprocessors=2):
        for index in range(32):
            assert shoc.md5_search(reference.digest(index, 5, 2), 5, 2, backend="cuda") == index


def test_threads_that_take_several_groups_miss_none(monkeypatch):
    monkeypatch.setattr(cuda, "THREADS_TO_FILL", 1)
    with gpu.limited(multiprocessors=3):
        for index in (0, 15, 16, 31, 32, 127):
            assert shoc.md5_search(reference.digest(index, 7, 2), 7, 2, backend="cuda") == index


def test_the_logs_md5(error_of):
    assert error_of(notebook("shoc").logs_md5, md5.case_of("small", Space(3, 4), 0)) == 0


def test_triads(error_of):
    (case,) = triad.cases((1,), 0, size=600)  # the last chunk is short
    for variant in [*notebook("shoc").logs_triads, triad.NO_COPIES]:
        assert error_of(variant, case) == 0
    (case,) = triad.memory_cases((5,), 0)
    assert error_of(triad.memory_variants()[0], case) == 0


def test_chains(error_of):
    for case in flops.cases(256, 128, (2,), 0):
        assert error_of(flops.variants()[0], case) < flops.TOLERANCE


@pytest.mark.parametrize("channels", [1, 4])
def test_texture_walk(error_of, channels):
    case = texture.case_of(texture.Problem(16, 5, channels, 0))
    assert error_of(notebook("shoc").logs_walk, case) == 0


def test_bus_copies(error_of):
    for case in bus.cases((1,)):
        for variant in bus.variants():
            assert variant.backend == "opencl" or error_of(variant, case) == 0
