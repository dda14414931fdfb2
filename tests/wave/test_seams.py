import numpy as np
import pytest

from study import wave
from study.wave import seams, steady


def broken(surface):
    return seams.broken_axes(seams.measure(surface), surface.shape)


@pytest.mark.parametrize("shape", [(8, 1), (12, 3), (24, 1), (16, 16), (40, 40)])
def test_white_noise_is_taken_as_periodic(shape):
    random = np.random.default_rng(0)
    assert sum(bool(broken(random.normal(size=shape))) for _ in range(1000)) <= 1


@pytest.mark.parametrize("points", [32, 64])
def test_a_sharp_crest_on_the_seam_is_no_break(points):
    assert not broken(steady.steady_wave(0.3).surface(points).values[4][:, None])


def test_a_hump_on_the_corner_and_flat_water_are_no_break():
    distance = np.minimum(np.arange(64), 64 - np.arange(64))
    assert not broken(np.exp(-(distance[:, None] ** 2 + distance**2) / 18))
    assert not broken(np.zeros((20, 20)))


@pytest.mark.parametrize("spacing", [2.0, 8.0])
def test_any_patch_of_a_random_sea_is_found(spacing):
    state = {"significant_height": 3, "peak_period": 8, "seed": 1}
    sea = wave.jonswap((1, 256, 256), spacing=spacing, dt=1, depth=40, **state).values[0]
    assert not broken(sea)
    assert broken(sea[:, :100]) == "y"
    for i, j in np.random.default_rng(0).integers(0, 190, (30, 2)):
        assert broken(sea[i : i + 64, j : j + 64])
