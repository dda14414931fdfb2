import numpy as np
import pytest
from numba import cuda

from study import gpu
from study.gpu.memory import observe

pytestmark = [pytest.mark.kernels, pytest.mark.skipif(not gpu.SIMULATED, reason="not simulated")]


def test_a_block_that_fails_does_not_leave_another_waiting_for_ever():
    @cuda.jit
    def wait_for_the_first(flags):
        if cuda.blockIdx.x == 0:
            flags[len(flags)] = 1
        while not observe(flags, 0):
            pass

    with pytest.raises(IndexError):
        gpu.launch(wait_for_the_first, 2, 1, np.zeros(1, np.int32))
