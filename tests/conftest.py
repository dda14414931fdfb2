"""The four layers of tests.

Unmarked tests run on the CPU. `ptx` tests compile kernels. `gpu` tests need a card. `kernels`
tests run on a card too, and are all that runs when NUMBA_ENABLE_CUDASIM=1.
"""

import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from study import gpu
from study.gpu.jit import HAS_COMPILER

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[*HealthCheck]
)
settings.load_profile("seeded")
CAN_SIMULATE = gpu.SIMULATED and find_spec("numba_cuda")
if CAN_SIMULATE:
    import simulator_warps  # noqa: F401


def pytest_collection_modifyitems(config, items):
    def is_for_this_pass(item):
        small = item.get_closest_marker("kernels") is not None
        return small if gpu.SIMULATED else gpu.available() or not small

    config.hook.pytest_deselected(items=[item for item in items if not is_for_this_pass(item)])
    items[:] = filter(is_for_this_pass, items)
    lacking = {
        "gpu": not gpu.available() and "there is no GPU",
        "ptx": not HAS_COMPILER and "numba-cuda is not installed",
        "kernels": gpu.SIMULATED and not CAN_SIMULATE and "numba-cuda is not installed",
    }
    for item in items:
        for marker, reason in lacking.items():
            if reason and item.get_closest_marker(marker):
                item.add_marker(pytest.mark.skip(reason=reason))
