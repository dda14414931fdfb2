"""SHOC's OpenCL target: the device, its programs, and the variants that run on it."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from study import gpu
from study.bench import Case, Trial, Unavailable, Variant
from study.shoc.benchmarks.common import PASSES

NO_PACKAGE = "PyOpenCL is not installed: `pip install pyopencl` adds it"
NO_DEVICE = (
    "OpenCL has no device: register NVIDIA's driver in /etc/OpenCL/vendors, or install PoCL "
    "(pocl-opencl-icd) to run on the CPU"
)


def source(name: str, **macros: Any) -> str:
    """A program in this folder, with its compile-time constants defined."""
    definitions = "".join(f"#define {macro} {value}\n" for macro, value in macros.items())
    return definitions + Path(__file__).with_name(f"{name}.cl").read_text("utf-8")


def _card() -> str | None:
    return gpu.current_device().name if gpu.available() else None


def _choose_device(cl: Any) -> Any:
    """The one that PYOPENCL_CTX names; else CUDA's card, another GPU, or whatever there is."""
    if os.environ.get("PYOPENCL_CTX"):
        return cl.choose_devices(interactive=False)[0]
    try:
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    except cl.Error as error:
        raise Unavailable(NO_DEVICE) from error
    if not devices:
        raise Unavailable(NO_DEVICE)
    return max(devices, key=lambda d: (d.name == _card(), bool(d.type & cl.device_type.GPU)))


class Target:
    """An OpenCL device with a queue whose events carry times."""

    def __init__(self) -> None:
        try:
            import pyopencl
        except ImportError as error:
            raise Unavailable(NO_PACKAGE) from error
        self.cl: Any = pyopencl
        self.device = _choose_device(pyopencl)
        self.is_cpu = bool(self.device.type & self.cl.device_type.CPU)
        self.context = self.cl.Context([self.device])
        profiling = self.cl.command_queue_properties.PROFILING_ENABLE
        self.queue = self.cl.CommandQueue(self.context, properties=profiling)
        self._programs: dict[str, Any] = {}

    def kernel(self, program: str, name: str, **macros: Any) -> Any:
        text = source(program, **macros)
        if text not in self._programs:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", self.cl.CompilerWarning)  # "the log is not empty"
                self._programs[text] = self.cl.Program(self.context, text).build()
        return self.cl.Kernel(self._programs[text], name)

    def buffer(self, nbytes: int, flags: int = 0) -> Any:
        if nbytes > (most := self.device.max_mem_alloc_size):
            raise Unavailable(f"this OpenCL device allows buffers of {most:,} bytes at most")
        return self.cl.Buffer(self.context, self.cl.mem_flags.READ_WRITE | flags, nbytes)

    def upload(self, values: np.ndarray) -> Any:
        buffer = self.buffer(values.nbytes)
        self.copy(buffer, values)
        return buffer

    def download(self, buffer: Any, shape: Any, dtype: Any) -> np.ndarray:
        values = np.empty(shape, dtype)
        self.copy(values, buffer)
        return values

    def copy(self, target: Any, origin: Any) -> None:
        self.cl.enqueue_copy(self.queue, target, origin).wait()

    def pinned(self, values: np.ndarray) -> np.ndarray:
        """A copy in host memory that the driver has allocated, and so can pin."""
        buffer = self.buffer(values.nbytes, self.cl.mem_flags.ALLOC_HOST_PTR)
        access = self.cl.map_flags.READ | self.cl.map_flags.WRITE
        host, _ = self.cl.enqueue_map_buffer(
            self.queue, buffer, access, 0, values.shape, values.dtype
        )
        host[...] = values
        return host


@cache
def target() -> Target:
    """The device that OpenCL variants run on. Raises Unavailable, saying how to get one."""
    return Target()


def timed(enqueue: Callable[[], Any], output: Callable[[], Any], **options: Any) -> Trial:
    """A trial of one command, by the device's clock. ``enqueue`` returns the command's event."""
    latest: list[Any] = []

    def run() -> None:
        latest[:] = [enqueue()]
        latest[0].wait()

    def seconds() -> float:
        return 1e-9 * (latest[0].profile.end - latest[0].profile.start)

    return Trial(run, output, clock=seconds, **options)


def variant(prepare: Callable[[Target, Case], Trial], most_on_cpu: float = np.inf) -> Variant:
    """A variant whose name says where it runs, unless that is CUDA's card.

    A CPU device is spared the cases whose work is beyond ``most_on_cpu``.
    """

    def prepare_here(case: Case) -> Trial:
        if target().is_cpu and case.work > most_on_cpu:
            raise Unavailable("too much work for OpenCL on a CPU: the quick preset runs this test")
        trial = replace(prepare(target(), case), fewest=0 if target().is_cpu else PASSES)
        return trial if name == "OpenCL" else replace(trial, demand={})  # the ceilings are CUDA's

    try:
        device = target().device.name
        name = "OpenCL" if device == _card() else f"OpenCL on {device.strip()}"
        name = "CPU OpenCL" if target().is_cpu else name
    except Unavailable:
        name = "OpenCL"
    return Variant(name, prepare_here, "log", "opencl")
