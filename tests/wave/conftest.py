import numpy as np
import pytest

from study import gpu, wave
from study.wave import reference

TOLERANCE = {np.float64: 2e-14, np.float32: 5e-6}


@pytest.fixture
def matches_reference():
    """Solves for white noise of a shape, and compares the whole field with NumPy's."""

    def check(shape, dtype=np.float64, z=None, depth=5.0, cutoff=None, **options):
        rate = np.random.default_rng(shape).normal(size=shape[1:]).astype(dtype)
        z = np.asarray(np.linspace(-5, 0, shape[0]) if z is None else z, dtype)
        problem = {"spacing": (0.7, 1.3), "depth": depth, "z": z, "cutoff": cutoff}
        field = gpu.to_host(wave.potential(rate, **problem, **options))
        answer = reference.potential(rate, (0.7, 1.3), depth, z.astype(float), cutoff or np.inf)
        assert field.shape == shape and field.dtype == dtype
        assert abs(field - answer).max() <= TOLERANCE[dtype] * abs(answer).max()

    return check
