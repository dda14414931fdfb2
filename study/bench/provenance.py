"""What a record says about the machine and the code. It names no user, host or path."""

import contextlib
import dataclasses
import platform
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numba

from study import __version__, driver, files, gpu

PACKAGES = "numba numba-cuda cupy-cuda12x cupy-cuda13x numpy scipy jax pyopencl rebound pyswarms"


def cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def versions() -> dict[str, str]:
    found = {"python": platform.python_version(), "study": __version__}
    for name in PACKAGES.split():
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


@cache
def _ask(*command: str) -> str | None:
    """A program's first line of output, or None if it is absent or fails."""
    try:
        answer = subprocess.run(command, capture_output=True, text=True, check=True, timeout=20)
    except (OSError, subprocess.SubprocessError):
        return None
    return answer.stdout.partition("\n")[0].strip()


def commit() -> str | None:
    """The clone's commit, marked ``-dirty`` if files differ from it. None when installed."""
    if not (files.ROOT / ".git").exists():
        return None
    describe = ("describe", "--always", "--dirty", "--abbrev=12", "--exclude=*")
    return _ask("git", "-C", str(files.ROOT), *describe)


def machine() -> dict[str, Any]:
    """The hardware, the driver and the software, and a name for the machine as a whole."""
    card, cpu, threads = None, cpu_name(), numba.get_num_threads()
    if gpu.available():
        card = dataclasses.asdict(gpu.current_device())
        card["cuda"] = driver.cuda_version()
        card["driver"] = _ask("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    return {
        "machine": card["name"] if card else f"{cpu}, {threads} threads",
        "gpu": card,
        "cpu": {"name": cpu, "threads": threads, "architecture": platform.machine()},
        "system": platform.system(),
        "versions": versions(),
    }
