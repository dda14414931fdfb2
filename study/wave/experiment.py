"""The wave solver's presets, cases and variants, as the harness takes them."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from study import bench, checks, gpu, wave
from study.bench import Case, Trial, Variant
from study.bench.cases import Role, Unavailable
from study.wave import peers, reference, routes, seams
from study.wave.model import Basin
from study.wave.steady import SteadyWave

TOLERANCE = {"float64": 1e-12, "float32": 2e-5}  # on whole fields, relative to their largest value
REFERENCE_POINTS = 2e6  # beyond this NumPy is too slow to give the answer
DEPTH, NX, NY, SIDE, FRAME = 12.0, 128, 40, 8.0, 10  # the log's
STAGES = ("window_function", "second_function", "fft", "create_vector_field", "dev_to_host_copy")
TARGETS = ((128, 128, 40), (16384, 40, 40), (128, 16384, 40), (128, 1024, 1024))
CPU_TARGETS = ((128, 128, 40), (128, 512, 512))
METHODS: dict[str, dict[str, Any]] = {
    "linear": {"stretching": False, "cutoff": 8},
    "Wheeler": {},
    "order 5, 8 harmonics": {"order": 5, "cutoff": 8},
    "order 8, 8 harmonics": {"order": 8, "cutoff": 8},
    "order 8, cut-off chosen": {"order": 8},
}
Shapes = tuple[tuple[int, ...], ...]


@dataclasses.dataclass(frozen=True)
class Parameters:
    levels: int  # of the log's run, and of the sweep over square planes
    shapes: Shapes  # each (nz, nx, ny), for the GPU
    sides: tuple[int, ...]  # of the square planes
    cpu_shapes: Shapes
    seed: int = 0

    def __post_init__(self) -> None:
        checks.integer("levels", self.levels, 2)
        checks.integer("seed", self.seed, 0)
        for name in ("shapes", "cpu_shapes"):
            if any(len(shape) != 3 for shape in getattr(self, name)):
                raise ValueError(f"{name} must be a list of [nz, nx, ny], as in [[64, 96, 40]]")
        for name in ("shapes", "sides", "cpu_shapes"):
            for n in np.ravel(getattr(self, name)):
                checks.integer(name, n, 2)


PRESETS = {
    "quick": Parameters(128, (TARGETS[0], (32, 127, 41)), (32, 64), (TARGETS[0], (32, 256, 256))),
    "published": Parameters(
        128,
        (*TARGETS, (2, 64, 64), (40, 720, 360), (32, 127, 131), (32, 1009, 1013)),
        (32, 64, 128, 256, 512),
        CPU_TARGETS,
    ),
    "large": Parameters(128, ((131072, 40, 40), (64, 2048, 2048)), (), ()),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Parameters that fit this card's memory."""
    most = device.memory / (12 * 8)  # peers and checks hold some ten fields
    shapes = tuple(shape for shape in p.shapes if math.prod(shape) <= most)
    return {"shapes": shapes, "sides": tuple(n for n in p.sides if p.levels * n * n <= most)}


def log_surface(frames: int = 200) -> Any:
    """The log's wave. Its frequency is not the one that water would give it."""
    spacing = (SIDE / NX, SIDE / NY)
    size = (frames, NX, NY)
    return wave.plain_wave(size, spacing=spacing, dt=1.0, depth=DEPTH, amplitude=4.0, omega=0.5)


def log_case(levels: int) -> Case:
    """The log's run, whose answer is its own formula in closed form."""
    z = np.linspace(-DEPTH, 4, levels)
    answer, axes = partial(reference.as_published, NX, NY, z), {"nz": levels, "nx": NX, "ny": NY}
    return Case("log", axes, (log_surface().values, z), answer, 1e-9, levels * NX * NY, "points")


def replay(
    name: str, set_up: Callable[..., Mapping[str, Callable[[], Any]]], backend: str = "cuda"
) -> Variant:
    """A variant made of ``set_up(surface, z)``, which gives the ``STAGES``. The last returns φ."""

    def prepare(case: Case) -> Trial:
        stages = set_up(*case.problem)
        timed = {"setup": lambda: set_up(*case.problem), **stages}
        return Trial(lambda: [stages[stage]() for stage in STAGES][-1], stages=timed)

    return Variant(name, prepare, "log", backend)


@dataclasses.dataclass(frozen=True)
class Problem:
    """White noise, so that every mode counts, on a grid of one metre, down to the log's depth."""

    shape: tuple[int, ...]
    dtype: str
    seed: int
    even: bool = True  # the levels' spacing
    depth: float = DEPTH
    cutoff: float | None = None
    on_host: bool = False  # whether a GPU is given NumPy, and must return it

    @cached_property
    def rate(self) -> np.ndarray:
        random, plane = np.random.default_rng(self.seed), (self.shape[1], self.shape[2])
        noise = random.normal(size=plane)
        while seams.broken_axes(seams.measure(noise), plane):  # by a chance of one in thousands
            noise = random.normal(size=plane)
        return noise.astype(self.dtype)

    @cached_property
    def z(self) -> np.ndarray:
        share = np.linspace(1, 0, self.shape[0])
        return (-DEPTH * (share if self.even else share**2)).astype(self.dtype)

    @property
    def basin(self) -> Basin:
        return Basin(self.shape[1], self.shape[2], 1.0, 1.0, self.depth, self.cutoff or math.inf)

    def tolerance(self) -> float:
        """A wider plane holds longer waves, and so a larger potential. It is largest at z = 0."""
        top = peers.scipy_pipeline(self.basin, np.zeros(1))(self.rate.astype(float))
        return TOLERANCE[self.dtype] * float(abs(top).max())

    def answer(self, backend: str) -> Any:
        """By NumPy; where that is too slow, by a float64 peer that the tests check against it."""
        rate, z = self.rate.astype(float), self.z.astype(float)
        if math.prod(self.shape) <= REFERENCE_POINTS:
            return reference.potential(rate, (1, 1), self.depth, z, self.basin.cutoff)
        if backend == "cpu":
            return peers.scipy_pipeline(self.basin, z)(rate)
        return peers.cupy_pipeline(self.basin, z)(gpu.to_device(rate))

    def case(self, name: str, backend: str) -> Case:
        axes = dict(zip(("nz", "nx", "ny"), self.shape, strict=True))
        answer = partial(self.answer, backend)
        return Case(name, axes, self, answer, self.tolerance(), math.prod(self.shape), "points")

    def demand(self, trips: float) -> dict[str, float]:
        """What a GPU moves, if the output's worth makes so many trips through its memory."""
        size = len(self.z) * self.rate.nbytes
        moved = {"copy": trips * size} if trips and size > 3 * gpu.current_device().l2 else {}
        return moved | ({"download": size} if self.on_host else {})


def sweep(name: str, shapes: Shapes, seed: int = 0) -> Iterator[Case]:
    """A case for each (nz, nx, ny). Those named "cpu" are for the CPU."""
    for shape in shapes:
        yield Problem(shape, "float64", seed).case(name, "cpu" if name == "cpu" else "cuda")


def pipeline(
    name: str,
    build: Callable[..., Any],
    role: Role = "yours",
    backend: str = "cuda",
    trips: int = 0,
) -> Variant:
    """A variant made of ``build(basin, z)``, which returns a function from ∂ζ/∂t to φ."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        solve = build(p.basin, p.z)
        if backend == "cpu":
            return Trial(partial(solve, p.rate))
        if p.on_host:
            return Trial(lambda: solve(gpu.xp().asarray(p.rate)).get(), demand=p.demand(trips))
        return Trial(partial(solve, gpu.to_device(p.rate)), demand=p.demand(trips))

    return Variant(name, prepare, role, backend)


def solver(name: str, backend: str, variant: str | None = None) -> Variant:
    """The whole public call, with its checks."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        rate = p.rate if backend == "cpu" or p.on_host else gpu.to_device(p.rate)
        box = {"spacing": 1.0, "depth": p.depth, "z": p.z, "cutoff": p.cutoff}
        run = partial(wave.potential, rate, **box, backend=backend, variant=variant)
        if backend == "cpu":
            return Trial(run)
        if variant and not routes.can_take(variant, p.shape, rate.itemsize, gpu.current_device()):
            raise Unavailable(f"it needs {routes.NEEDS[variant]}")
        return Trial(run, demand=p.demand(1))

    return Variant(name, prepare, "ours", backend)


def _jax(case: Case) -> Trial:
    p = case.problem
    device = bench.jax_on("cuda", x64=p.dtype == "float64")
    import jax

    run = partial(peers.jax_pipeline(p.basin, p.z), jax.device_put(p.rate, device))
    return Trial(run, lambda: gpu.xp().from_dlpack(run()))


def _graph(case: Case) -> Trial:
    p = case.problem
    return Trial(peers.as_graph(peers.cupy_pipeline(p.basin, p.z), gpu.to_device(p.rate)))


OURS = solver("potential", "cuda")
STEPS = [
    solver("every level, by cuFFT", "cuda", "cufft"),
    solver("every level, fused", "cuda", "fused"),
]
PEERS = [
    pipeline("CuPy", partial(peers.cupy_pipeline, tuned=False), "peer"),
    pipeline("CuPy, tuned", peers.cupy_pipeline, "peer", trips=5),  # the window, and two passes
    Variant("JAX", _jax, "peer"),
]
GRAPH = Variant("CuPy graph, fixed arrays", _graph, "peer")
CPU = [pipeline("CPU SciPy", peers.scipy_pipeline, "peer", "cpu"), solver("CPU potential", "cpu")]


def surface_error(exact: SteadyWave, **method: Any) -> float:
    """The relative L2 error of (u, w) on the surface of a steady wave."""
    surface = exact.surface()
    flow = wave.kinematics(surface, depth=exact.depth, z="surface", frames=4, **method).isel(t=0)
    truth = np.array(exact.flow(surface.x.values, surface.values[4])[1:])
    return float(np.linalg.norm([flow.u.values, flow.w.values] - truth) / np.linalg.norm(truth))


def as_logged(levels: int, seconds: Mapping[str, float]) -> str:
    """A run in the layout of the log, which lists its stages in alphabetical order."""
    lines = [
        f"{'Output grid size':31}= (200,{NX},{NY})",
        f"{'Output grid patch size':31}= (1,{SIDE / NX:g},{SIDE / NY:g})",
        f"{'Model':31}= plain_wave",
        f"{'batchSize':31}= {levels}",
        f"prfl setup {1e6 * seconds['setup']:.0f}us",
    ]
    return "\n".join(
        lines + [f"prfl {name} = {1e6 * seconds[name]:.0f}us" for name in sorted(STAGES)]
    )
