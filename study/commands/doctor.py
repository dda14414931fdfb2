"""``study doctor``: what this machine has, what it lacks, and the fix.

It has to work where the rest does not, so each check imports what it needs.
"""

import platform
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Literal, NamedTuple

from study import catalogue, driver, files
from study.commands import extras

REINSTALL = "reinstall the study in a fresh environment"


class Finding(NamedTuple):
    """``note`` marks what the study can do without, and ``FAULT`` what stops it."""

    state: Literal["ok", "note", "FAULT"]
    text: str
    fix: str = ""


def packages() -> Iterator[Finding]:
    from study.bench import provenance

    yield Finding("ok", ", ".join(" ".join(pair) for pair in provenance.versions().items()))


def cpu() -> Iterator[Finding]:
    import numba

    from study.bench import provenance

    if numba.njit(lambda n: sum(range(n)))(100) != 4950:
        raise RuntimeError("a compiled loop gave the wrong sum")
    threads = numba.get_num_threads()
    yield Finding("ok", f"{provenance.cpu_name()}, {threads} threads; a compiled loop ran")


def _installed(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _cuda_packages(extra: str) -> Iterator[Finding]:
    """What is known to stop a kernel, short of trying one."""
    cupys = [name for name in ("cupy", "cupy-cuda12x", "cupy-cuda13x") if _installed(name)]
    if lacking := ["numba-cuda"] * (not _installed("numba-cuda")) + ["CuPy"] * (not cupys):
        yield Finding("FAULT", f"not installed: {', '.join(lacking)}", extras.command(extra))
    if len(cupys) > 1 or (extra == "cu12" and "cupy-cuda13x" in cupys):
        fix = f"uninstall {' and '.join(cupys)}, then run {extras.command(extra)}"
        yield Finding("FAULT", f"this driver needs one CuPy, built for {extra}", fix)
    if tuple(map(int, (numpy := metadata.version("numpy")).split(".")[:2])) >= (2, 5):
        text = f"numba-cuda compiles nothing under NumPy {numpy}"
        yield Finding("FAULT", text, extras.pip("numpy<2.5"))


def launch() -> Finding:
    """Compile and run one kernel, and check what it wrote."""
    import numpy as np

    from study import gpu
    from study.gpu import probes

    gpu.available()
    device, values = gpu.current_device(), np.arange(1, 1025, dtype=np.float32)
    target = gpu.xp().zeros(values.shape, values.dtype)
    gpu.launch(probes.copy, 1, values.size // 4, gpu.to_device(values), target)
    if not np.array_equal(gpu.to_host(target), values):
        raise RuntimeError("a kernel ran, but its output is wrong")
    capability = "compute capability {}.{}".format(*device.capability)
    return Finding("ok", f"{device.name}, {capability}, {device.memory >> 30} GiB; a kernel ran")


def cuda() -> Iterator[Finding]:
    if (version := driver.cuda_version()) is None:
        fix = "" if platform.system() == "Darwin" else "if there is a card, install its driver"
        yield Finding("note", "no NVIDIA driver, so everything runs on the CPU", fix)
        return
    if version < (12, 0):
        yield Finding("FAULT", "the driver is older than CUDA 12", "update NVIDIA's driver")
        return
    try:
        cards = driver.count_cards()
    except RuntimeError as error:
        yield Finding("FAULT", str(error), "restart the machine, or reinstall NVIDIA's driver")
        return
    found = "the driver supports CUDA {}.{}".format(*version) + f"; visible cards: {cards}"
    if not cards:
        yield Finding("note", found, "check CUDA_VISIBLE_DEVICES, or the container's GPU option")
        return
    yield Finding("ok", found)
    yield from (faults := list(_cuda_packages(driver.extra())))
    if not faults:
        yield launch()


def opencl() -> Iterator[Finding]:
    if extras.missing("opencl"):
        yield Finding("note", "pyopencl is not installed", extras.command("opencl"))
        return
    import pyopencl

    try:
        names = [f"{d.name} ({p.name})" for p in pyopencl.get_platforms() for d in p.get_devices()]
    except pyopencl.Error:
        names = []
    yield from (Finding("ok", name) for name in names)
    if driver.cuda_version() and not any("NVIDIA" in name for name in names):
        fix = "write the line libnvidia-opencl.so.1 to /etc/OpenCL/vendors/nvidia.icd"
        yield Finding("note", "NVIDIA's OpenCL is not registered", fix)
    elif not names:
        yield Finding("note", "no device", "install a driver, such as Debian's pocl-opencl-icd")


def optional(extra: str) -> Iterator[Finding]:
    if lacking := extras.missing(extra):
        yield Finding("note", f"not installed: {', '.join(lacking)}", extras.command(extra))
    else:
        yield Finding("ok", ", ".join(extras.MODULES[extra]))


def stored(root: Path) -> Iterator[Finding]:
    """Every damaged record, and each current one that predates its experiment's source."""
    from study.bench import records

    sound = []
    for path in records.folders(root):
        try:
            sound.append(records.read(path))
        except records.RecordError as error:
            yield Finding("FAULT", str(error), "restore that folder, or move it away")
    known = catalogue.notebooks()
    yield Finding("ok", f"{len(sound)} readable in {root}")
    for record in records.latest(records.oldest_first(sound)):
        _, name, preset = record.slot
        if name in known and record.provenance.get("source") != catalogue.source_hash(name, preset):
            part = preset.removeprefix(catalogue.UNTUNED)
            fix = f"study run {name} --preset {preset}"
            if part != preset:
                fix = f"study bench {name} --only {part}"
            fix += ", then study publish" * (root == files.REFERENCE)
            yield Finding("note", f"{record.path} is older than its source", fix)


def _guarded(check: Callable[[], Iterator[Finding]], fix: str) -> Iterator[Finding]:
    try:
        yield from check()
    except Exception as error:  # a broken installation can raise anything
        yield Finding("FAULT", f"{type(error).__name__}: {error}".partition("\n")[0], fix)


def doctor(out: Path) -> None:
    """Print every finding, and raise if any is a fault."""
    checks: dict[str, Callable[[], Iterator[Finding]]] = {
        "packages": packages,
        "CPU": cpu,
        "GPU": cuda,
        "OpenCL": opencl,
        **{extra: partial(optional, extra) for extra in ("peers", "dask", "report")},
        "reference": partial(stored, files.REFERENCE),
        "records": partial(stored, out / "runs"),
    }
    faults = 0
    for subject, check in checks.items():
        remedy = extras.command(driver.extra()) if check is cuda else REINSTALL
        for state, text, fix in _guarded(check, remedy):
            print(f"{state:6}{subject:11}{text}" + f"\n{'':17}fix: {fix}" * bool(fix), flush=True)
            faults += state == "FAULT"
    if faults:
        raise RuntimeError(f"faults found: {faults}")
