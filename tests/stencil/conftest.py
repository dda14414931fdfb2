import numpy as np
import pytest

from study import gpu, stencil
from study.stencil import reference


@pytest.fixture(scope="session")
def error_after():
    """The largest error of `simulate` against the reference, from seeded random fields."""

    def error(shape, steps, model=None, **options):
        model, dx = model or stencil.Model(), 0.004
        fields, dt = np.random.default_rng(shape).random((2, *shape)), model.time_step(dx)
        result = stencil.simulate(t_final=steps * dt, initial=fields, dx=dx, model=model, **options)
        assert result.steps == steps
        expected = reference.advance(*fields, steps, dx, dt, model)
        return abs(np.array([result.excitation, result.recovery]) - expected).max()

    return error


@pytest.fixture(scope="session")
def eventful():
    """Arguments for a run of seeded random fields, with every sort of stimulus and snapshot."""

    def arguments(shape, steps):
        rng, dx = np.random.default_rng(shape), 0.002
        dt, (one, other) = stencil.Model().time_step(dx), rng.random((2, *shape)) < 0.6
        one[0, 0] = other[1, 1] = True
        regions = [np.s_[:1], one, np.s_[::-2, 1::3], other, (-1, 0), one]
        when = [0, 1, steps // 2, steps // 2, steps - 1, steps]
        return {
            "t_final": steps * dt,
            "initial": rng.random((2, *shape)),
            "dx": dx,
            "stimuli": [
                (k * dt, part, rng.random()) for k, part in zip(when, regions, strict=True)
            ],
            "snapshots": [k * dt for k in reversed(when)],
        }

    return arguments


@pytest.fixture(scope="session")
def gap():
    """The largest difference between two results, whichever side they are on."""

    def between(a, b):
        names = ("excitation", "recovery", "snapshots")
        pairs = [[gpu.to_host(getattr(each, name)) for each in (a, b)] for name in names]
        return max(abs(x - y).max(initial=0) for x, y in pairs)

    return between
