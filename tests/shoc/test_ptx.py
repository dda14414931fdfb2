import re

import numpy as np
import pytest
from support import compiled, notebook

from study.gpu import events, probes
from study.gpu.division import divisor
from study.shoc.kernels import fft, md5
from study.shoc.model import goal_of

pytestmark = pytest.mark.ptx
FOUND, GOAL = np.zeros(1, np.int64), tuple(goal_of(bytes(16)))
REAL, WORD = np.float32(1), np.uint32(1)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_the_fft_reads_and_writes_each_value_once(dtype):
    data = np.zeros(1, dtype)
    ptx = compiled(fft.radix8, data, data, data, float32=dtype is np.complex64)
    assert ptx.count("st.global.v2") == 8 and ".local" not in ptx


@pytest.mark.parametrize(
    ("early", "words", "steps"), [(True, 2, 43), (True, 4, 43), (False, 14, 64)]
)
def test_every_md5_step_adds_on_the_multiplier(early, words, steps):
    work = md5.Work((WORD,) * (words + 1), divisor(3), 1, 1, divisor(1), 1)
    args = FOUND, FOUND, 0, 0, 0, 0, 0, np.zeros(4, np.uint32), work, WORD
    assert compiled(md5.search(early, words, words == 4), *args).count("mad.lo.u32") >= md5.KEYS * (
        steps - 4
    )


def test_the_logs_md5_keeps_all_64_rotations():
    ptx = compiled(notebook("shoc").md5_kernel, FOUND, GOAL, (WORD,) * 3, divisor(70), 1)
    assert len(re.findall(r"shf\.[lr]\.wrap", ptx)) >= 64


@pytest.mark.parametrize(
    ("operation", "instruction"),
    [(probes.add, "add.f32"), (probes.multiply, "mul.f32"), (probes.multiply_add, "fma.rn.f32")],
)
def test_no_operation_of_a_chain_is_folded_away(operation, instruction):
    values = np.zeros((2, 2), np.float32)
    ptx = compiled(probes.chains_of(operation, 4), values, REAL, REAL, np.int32(1), float32=True)
    assert ptx.count(instruction) >= 4 * probes.UNROLL


def test_triads():
    values = np.zeros(4, np.float32)
    assert "ld.global.v4" in compiled(probes.triad, values, values, values, REAL, float32=True)
    compiled(notebook("shoc").triad_kernel, values, values, values, REAL, float32=True)


@pytest.mark.parametrize("channels", [1, 4])
def test_the_walk_uses_the_texture_unit(channels):
    args = np.uint64(0), np.zeros((2, 2), np.float32), np.int32(1)
    assert "tex.2d.v4" in compiled(notebook("shoc").walk_kernel(channels), *args, float32=True)


def test_the_stopwatch_waits_on_the_clock():
    assert compiled(events.idle, 1).count("%clock64") >= 2
