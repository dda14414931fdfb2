import pytest

from study import gpu
from study.bench.checking import check


@pytest.fixture(scope="session")
def error_of():
    """Run a variant once, as the harness does, and check its output."""

    def error(variant, case):
        trial = variant.prepare(case)
        if trial.reset:
            trial.reset()
        returned = trial.run()
        if variant.backend == "cuda":
            gpu.synchronize()
        return check(variant.name, trial.output() if trial.output else returned, case)

    return error
