import numpy as np
import pytest

from study import stencil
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
