"""What the experiments' tests share."""

from contextlib import contextmanager
from functools import cache
from types import ModuleType

from numba.core import event

from study import catalogue
from study.gpu import cache as kernels
from study.gpu.compiler import build_for

CAPABILITIES = [(9, 0), (8, 6), (7, 5)]


@cache
def notebook(name):
    """A module made of the notebook's cells that are tagged `kernels`."""
    module = ModuleType(f"{name}_notebook")
    for source in catalogue.kernel_cells(name):
        exec(source, vars(module))
    return module


def compiled(kernel, *args, float32=False):
    """Compile for every supported generation and return the newest one's PTX.

    NumPy arrays stand for device arrays. A float32 kernel must not slip into float64.
    """
    ptx = build_for(kernel, args, CAPABILITIES)[0].ptx
    assert ".entry" in ptx
    if float32:
        assert ".f64" not in ptx
    return ptx


@contextmanager
def compilations():
    """Yields a list that, afterwards, names whatever the block compiled for the CPU or the GPU."""
    found, before = [], kernels.compilations
    with event.install_recorder("numba:compile") as recorder:
        yield found
    found += [each.data["dispatcher"] for _, each in recorder.buffer if each.is_start]
    found += ["a kernel"] * (kernels.compilations - before)
