from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from study import gpu, shoc
from study.gpu import streams, textures
from study.shoc import reference
from study.shoc.benchmarks import fft, flops, md5

pytestmark = pytest.mark.gpu


def test_size_class_4():
    assert shoc.md5_search(bytes.fromhex("e085448ed5004f1ba9ea48d9e4301aae"), 5, 70) == 1680699999


@pytest.mark.parametrize("variant", ["early", "full"])
def test_an_index_beyond_32_bits_and_the_first_launch(variant):
    index = 9_876_543_210
    assert shoc.md5_search(reference.digest(index, 7, 256), 7, 256, variant=variant) == index


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_cupy_in_gives_cupy_out(backend):
    host = np.random.default_rng(0).standard_normal((70_001, 1024), "f").view("F")
    x = gpu.to_device(host)
    for part in (np.s_[:], np.s_[1::999], np.s_[7], np.s_[:0]):
        result = shoc.fft512(x[part], backend=backend)
        assert gpu.is_device_array(result) and result.dtype == np.complex64
        assert np.array_equal(result.get(), shoc.fft512(host[part], backend=backend))
    assert np.array_equal(x.get(), host)


def test_threads_and_streams_share_the_plans():
    def solve(n):
        with gpu.xp().cuda.Stream(non_blocking=True):
            tones = [shoc.fft512(xp.full((3, 512), n, "F"))[2, 0].item() for xp in (np, gpu.xp())]
            return shoc.md5_search(reference.digest(250_007 * n, 7, 10), 7, 10), tones

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(solve, range(40))) == [(250_007 * n, [512 * n] * 2) for n in range(40)]


def test_a_smaller_card():
    x = gpu.to_device(np.random.default_rng(0).standard_normal((77, 1024)).view(complex))
    with gpu.limited(multiprocessors=2, shared_per_block=48 << 10, cooperative=False):
        assert np.allclose(shoc.fft512(x).get(), np.fft.fft(x.get()))
        assert shoc.md5_search(reference.digest(7654321, 7, 10), 7, 10) == 7654321


def test_the_peers_and_whole_calls_pass_their_checks(error_of):
    plans = [
        (fft.cases((1,), 0), fft.variants() + fft.CALLS),
        (md5.cases((1,), 0), [*md5.variants(), md5.SEARCH]),
        (flops.cases(1024, 1024, (4,), 0), flops.variants()),
    ]
    for cases, variants in plans:
        for case in cases:
            for variant in variants:
                assert variant.backend == "opencl" or error_of(variant, case) <= case.tolerance


def test_a_texture_has_rows_and_columns_and_clamps():
    @gpu.kernel()
    def corners(handle, out):
        out[0], out[1] = textures.fetch(handle, 4, 1)[3], textures.fetch(handle, -3, 9)[1]

    texels = np.arange(3 * 5 * 4, dtype="f").reshape(3, 5, 4)
    texture, out = textures.Texture(texels), gpu.xp().zeros(2, "f")
    gpu.launch(corners, 1, 1, texture.handle, out)
    assert out.tolist() == [texels[1, 4, 3], texels[2, 0, 1]]


def test_a_transfer_of_unequal_sizes_is_refused():
    with pytest.raises(ValueError, match="bytes"):
        streams.transfer(gpu.xp().zeros(3), streams.pinned(np.zeros(4)))
