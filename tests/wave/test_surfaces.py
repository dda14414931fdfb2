import numpy as np
import pytest

from study import wave
from study.wave import experiment, surfaces

SEA = {"spacing": 5.0, "dt": 0.5, "depth": 50.0, "significant_height": 2.5, "peak_period": 8.0}


def test_the_logs_wave():
    n, j = np.ogrid[:12, :128]
    expected = 4 * np.cos(2 * np.pi * j / 128 - 0.5 * n)
    np.testing.assert_allclose(experiment.log_surface(12).isel(y=7), expected, atol=1e-13)


def test_a_standing_wave_is_two_that_travel_opposite_ways():
    box = {"shape": (6, 16, 12), "spacing": (1, 2), "dt": 0.3, "depth": 4, "amplitude": 1}
    both = wave.plain_wave(**box, waves=(2, 1)) + wave.plain_wave(**box, waves=(-2, -1))
    standing = wave.plain_wave(**box, waves=(2, 1), standing=True)
    np.testing.assert_allclose(standing, both / 2, atol=1e-14)


@pytest.mark.parametrize("plane", [(128, 96), (255, 1)])
@pytest.mark.parametrize("depth", [10.0, np.inf])
def test_every_frame_of_a_random_sea_has_the_height_asked_for(plane, depth):
    sea = wave.jonswap((9, *plane), **SEA | {"depth": depth}, direction=30, seed=3)
    np.testing.assert_allclose(4 * sea.std(("x", "y")), 2.5, rtol=1e-9)


def test_a_random_sea_has_its_peak_and_direction():
    sea = wave.jonswap((2, 256, 256), **SEA, direction=120, seed=0).values
    now, later = np.fft.fft2(sea)
    kx, ky = np.meshgrid(*[2 * np.pi * np.fft.fftfreq(256, 5.0)] * 2, indexing="ij")
    energy = abs(now) ** 2 * (np.angle(later * now.conj()) < 0)  # of waves that move along k
    heading = np.arctan2((energy * ky).sum(), (energy * kx).sum())
    assert np.degrees(heading) == pytest.approx(120, abs=1)
    peak = np.hypot(kx, ky).flat[energy.argmax()]
    assert 2 * np.pi / surfaces.frequency(peak, 50) == pytest.approx(8, rel=0.05)


def test_the_seed_decides_the_sea():
    first, again, other = (wave.jonswap((2, 64, 64), **SEA, seed=seed) for seed in (1, 1, 2))
    assert first.identical(again) and not first.equals(other)


def test_waves_that_the_grid_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="peak_period"):
        wave.jonswap((2, 8, 8), **SEA)
    with pytest.raises(ValueError, match="waves"):
        wave.plain_wave((2, 8, 8), spacing=1, dt=1, depth=1, amplitude=1, waves=(4, 0))
