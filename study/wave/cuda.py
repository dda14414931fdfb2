"""The GPU back end: transform the levels, or only a few nodes and blend the levels from those."""

import math
import threading
from functools import lru_cache
from typing import Any

import numpy as np

from study import gpu
from study.gpu import tensor
from study.gpu.arrays import Array
from study.gpu.bus.mapped import Marker, mapped
from study.gpu.bus.transfer import current_queue
from study.gpu.prepared import Prepared, Slot
from study.wave import nodes, routes, seams
from study.wave.kernels import blend
from study.wave.kernels.levels import THREADS, fetch
from study.wave.model import Basin, Levels
from study.wave.routes import Route
from study.wave.transforms import APART, TRANSFORMS, Setting

VARIANTS = tuple(TRANSFORMS)


@lru_cache(32)
def _stencils(shape: tuple[int, int], _owner: Any) -> tuple[Array, ...]:
    return tuple(gpu.to_device(each) for each in seams.stencils(shape))


class Plan:
    """The launches for one problem, laid out once, since Python takes longer than a small one runs.

    It holds only small tables, and keeps those of the last levels that it was given. ``owner``
    tells threads and streams apart, for some tables are written to.
    """

    def __init__(
        self, basin: Basin, nz: int, dtype: Any, route: Route, device: gpu.Device, owner: Any
    ):
        xp, plane, size = gpu.xp(), (basin.nx, basin.ny), route.nodes
        self.route, self.shape, self.empty = route, (nz, *plane), xp.ndarray
        self.levels: Levels | None = None
        self.given, self.z = mapped((size + nz,), float), xp.empty(size or nz, dtype)
        self.chebyshev = gpu.to_device(nodes.chebyshev(size or 1))
        turns = gpu.blocks_for(nz, blend.TURN)
        self.weights = xp.zeros((turns, blend.padded(size), blend.WEIGHT_PITCH), dtype)
        self.report, report = mapped((math.prod(seams.ENERGIES) + 1,), float)
        self.energies, self.inspected = self.report[:-1].reshape(seams.ENERGIES), Marker()
        inspection = *_stencils(plane, owner), report
        setting = Setting(basin, self.z, nz, inspection, self.inspected, device, owner)
        self.transform = TRANSFORMS[route.variant](setting)
        self.apart: tuple[int, int, int] | None = None  # the nodes, unless they lie in the output
        self.blend = self._blend(setting.planes(size), setting.planes(nz), device) if size else None

    def _blend(self, planes: Slot, out: Slot, device: gpu.Device) -> Prepared:
        """Where the plane is small, several blocks share a tile's levels."""
        (nz, nx, ny), size, turns = self.shape, self.route.nodes, len(self.weights)
        tiles, shares = gpu.blocks_for(nx * ny, blend.POINTS), 1
        if nz >= APART * size:
            each = gpu.blocks_for(turns * tiles, blend.RESIDENT * device.multiprocessors)
            shares = gpu.blocks_for(turns, each)
        self.apart = (size, nx, ny) if shares > 1 else None
        counts = size, self.weights.size // turns, nz, nx * ny, tiles
        args = planes, out, self.weights.ravel(), tuple(map(np.int32, counts))
        kernel = blend.blend(self.z.itemsize == 8 and device.capability >= tensor.CAPABILITY)
        shared = blend.shared_bytes(size, self.z.itemsize)
        return Prepared(kernel, tiles * shares, blend.THREADS, *args, shared=shared)

    def _take_in(self, levels: Levels, among: nodes.Nodes) -> None:
        self.levels, (host, given) = None, self.given
        host[self.route.nodes :] = levels.z
        if self.route.nodes:
            host[: among.size] = nodes.heights(among)
        args = given, self.z, among, self.chebyshev, self.weights
        gpu.launch(fetch, gpu.blocks_for(host.size, THREADS), THREADS, *args)
        self.levels = levels

    def run(self, rate: Array, levels: Levels, among: nodes.Nodes) -> Array:
        """Queue the work. This returns once the input has been inspected."""
        out = planes = self.empty(self.apart or self.shape, rate.dtype)
        if levels is not self.levels:
            self._take_in(levels, among)
        try:
            self.transform(rate, planes)
            if self.blend:
                out = self.empty(self.shape, rate.dtype) if self.apart else planes
                self.blend(planes, out)
        finally:
            self.inspected.wait()
        return out


_plan = lru_cache(16)(Plan)


@lru_cache(16)
def _arrange(
    basin: Basin, span: Any, dtype: Any, variant: Any, device: gpu.Device, owner: Any
) -> tuple[Plan, nodes.Nodes]:
    """The plan, which other ranges of levels may share; and this range's nodes."""
    nz, lowest, highest = span
    among = nodes.for_levels(basin, lowest, highest, dtype)
    route = routes.choose((nz, basin.nx, basin.ny), among.size, dtype.itemsize, variant, device)
    return _plan(basin, nz, dtype, route, device, owner), among


def arrange(basin: Basin, levels: Levels, dtype: Any, variant: str | None = None) -> Any:
    owner, span = (threading.get_ident(), current_queue()), (len(levels.z), *levels[1:])
    return _arrange(basin, span, dtype, variant, gpu.current_device(), owner)


def solve(
    rate: Array, basin: Basin, levels: Levels, variant: str | None = None
) -> tuple[Array, float, np.ndarray]:
    """The field at each level, the input's sum, and the energies of its seams."""
    try:
        plan, among = arrange(basin, levels, rate.dtype, variant)
        return plan.run(rate, levels, among), plan.report[-1], plan.energies
    except MemoryError:  # asking the driver beforehand would slow every call
        gpu.require_memory(2 * len(levels.z) * rate.nbytes, "cuda")
        raise
