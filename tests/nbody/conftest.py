import numpy as np
import pytest

from study import nbody
from study.nbody import reference


@pytest.fixture(scope="session")
def error_of():
    """The relative L2 error of `accelerations` against the reference."""

    def error(x, masses=None, *, softening=0.0, G=1.0, **options):
        found = nbody.accelerations(x, masses, softening=softening, G=G, **options)
        expected = reference.accelerations(x, 1.0 if masses is None else masses, softening, G)
        return np.linalg.norm(found - expected) / np.linalg.norm(expected)

    return error
