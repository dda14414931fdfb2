import numpy as np
import pytest

from study import askap
from study.askap import reference


@pytest.fixture(scope="session")
def inputs():
    """Seeded complex noise. The first and the last sample lie in opposite corners."""

    def make(count, size, shape, stamps=5, dtype=np.complex64, spread=None):
        generator = np.random.default_rng([count, size, *shape])

        def noise(*shape):
            return (generator.normal(size=shape) + 1j * generator.normal(size=shape)).astype(dtype)

        room = [side - size + 1 for side in shape]
        rows, cols = (generator.integers(min(most, spread or most), size=count) for most in room)
        rows[:1], cols[:1], rows[-1:], cols[-1:] = 0, 0, room[0] - 1, room[1] - 1
        where = (rows, cols, generator.integers(stamps, size=count), noise(stamps, size, size))
        return noise(count), noise(*shape), where

    return make


@pytest.fixture(scope="session")
def errors(inputs):
    """The largest errors of `grid` and `degrid`, relative to the reference's largest value."""

    def measure(*problem, backend, variant=None, **data):
        values, image, where = inputs(*problem, **data)
        options = {"backend": backend, "variant": variant}
        pairs = [
            (
                askap.grid(values, *where, shape=image.shape, **options),
                reference.grid(values, *where, image.shape),
            ),
            (askap.degrid(image, *where, **options), reference.degrid(image, *where)),
        ]
        assert all(got.dtype == image.dtype and got.shape == right.shape for got, right in pairs)
        return np.array([abs(got - right).max() / abs(right).max() for got, right in pairs])

    return measure
