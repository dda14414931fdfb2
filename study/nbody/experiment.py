"""The N-body presets, cases and variants, as the harness takes them."""

import dataclasses
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from study import bench, checks, gpu, nbody
from study.bench import Case, Trial, Variant
from study.nbody import c_peers, cuda, model, peers, reference, systems

SOFTENING = 1e-9**0.5  # the log's
TOLERANCE = {"float32": 1e-5, "float64": 1e-12}  # of the relative L2 error over all bodies
LONG_SUM, LONG_SUM_TOLERANCE = 100_000, 1e-4  # for float32 terms added in one chain
REFERENCE_BODIES = 2048  # beyond this, NumPy gives only a sample of the answer if there is a GPU
FORMS = [(dtype, weighted) for dtype in TOLERANCE for weighted in (False, True)]
LOG_SIZES = tuple(1024 << k for k in range(10))


@dataclasses.dataclass(frozen=True)
class Parameters:
    n: int  # bodies in the ladder, and in the comparison of masses and precisions
    replay_sizes: tuple[int, ...]  # of the log's sweep
    steps: int  # at each size of that sweep
    sizes: tuple[int, ...]  # of the sweep of the solver and its peer
    cpu_sizes: tuple[int, ...]
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("n", "replay_sizes", "sizes", "cpu_sizes"):
            for n in np.ravel(getattr(self, name)):
                checks.integer(name, n, 2)
        checks.integer("steps", self.steps, 1)
        checks.integer("seed", self.seed, 0)


ODD_SIZES = (17_001, 23_456, 40_001, 200_003)
PRESETS = {
    "quick": Parameters(16_384, LOG_SIZES[:3], 10, (1024, 5001), (512, 2048, 8192)),
    "published": Parameters(
        131_072, LOG_SIZES, 10, tuple(sorted(LOG_SIZES + ODD_SIZES)), (512, 2048, 8192)
    ),
    "large": Parameters(200_003, (), 10, (1_000_003,), ()),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Sizes at which a float64 answer takes under 15 s, and a float32 step under 2 s."""
    slowest = min(15 * device.fma_rate(8), 2 * device.fma_rate(4)) / 20
    largest = int(slowest**0.5)
    return {
        "n": min(p.n, largest // 2),
        "replay_sizes": tuple(n for n in p.replay_sizes if n <= largest),
        "sizes": tuple(n for n in p.sizes if n <= largest),
    }


@dataclasses.dataclass(frozen=True)
class Cloud:
    """The log's start: positions and velocities uniform in a cube."""

    n: int
    dtype: str = "float32"
    weighted: bool = False
    seed: int = 0
    softening: float = SOFTENING
    offset: float = 0.0  # of the cube from the origin, along each axis

    @cached_property
    def state(self) -> np.ndarray:
        state = np.random.default_rng(self.seed).uniform(-1, 1, (2, self.n, 3))
        state[0] += self.offset
        return state.astype(self.dtype)

    @cached_property
    def masses(self) -> np.ndarray | None:
        masses = np.random.default_rng(self.seed + 1).uniform(0.1, 1.9, self.n)
        return masses.astype(self.dtype) if self.weighted else None

    @property
    def ceiling(self) -> str:
        return self.dtype.replace("float", "fp")

    def demand(self, *, paired: bool) -> dict[str, float]:
        itemsize = np.dtype(self.dtype).itemsize
        each = model.instructions(itemsize, self.weighted, paired=paired)
        return {self.ceiling: each * self.n**2}


@lru_cache(32)
def answer(p: Cloud) -> np.ndarray:
    """By NumPy or, where that is too slow, by CUDA C in float64 once it has matched a sample."""
    x, masses = p.state[0].astype(np.float64), p.masses
    by_numpy = partial(reference.accelerations, x, 1.0 if masses is None else masses, p.softening)
    if p.n <= REFERENCE_BODIES or not gpu.available():
        return by_numpy()
    whole, some = gpu.to_host(c_peers.cuda_c(x, masses, p.softening)()), [0, p.n // 3, p.n - 1]
    np.testing.assert_allclose(whole[some], by_numpy(bodies=some), atol=1e-11 * abs(whole).max())
    return whole


def forces(p: Cloud, name: str = "forces") -> Case:
    """One evaluation of all the accelerations."""
    axes = {"n": p.n, "dtype": p.dtype, "masses": "unequal" if p.weighted else "equal"}
    tolerance = TOLERANCE[p.dtype]
    return Case(name, axes, p, partial(answer, p), tolerance, p.n**2, "interactions", "l2")


def measure(run: bench.Run, case: Case, variants: list[Variant]) -> None:
    """Hold the solver to its own tolerance, and the others to what their long sums allow.

    The log's first kernels add all N terms in one chain. After a close neighbour's pull, that
    rounds away most of each later one. The peers' chains are shorter.
    """
    length = max(1.0, case.axes["n"] / LONG_SUM)
    for variant in variants:
        tolerance = LONG_SUM_TOLERANCE * (length if variant.role == "peer" else length**2)
        strict = variant.role == "ours" or case.axes["dtype"] == "float64"
        run.measure(case if strict else dataclasses.replace(case, tolerance=tolerance), [variant])


def solver(backend: str, variant: str | None = None) -> Variant:
    """The whole public call, with its checks, on arrays that are already on its side."""

    def prepare(case: Case) -> Trial:
        p, move = case.problem, gpu.to_device if backend == "cuda" else gpu.to_host
        x, masses = move(p.state[0]), move(p.masses) if p.weighted else None
        options: dict[str, Any] = {"softening": SOFTENING, "backend": backend, "variant": variant}
        run = partial(nbody.accelerations, x, masses, **options)
        if backend == "cpu":
            return Trial(run)
        stages = {"transfer": lambda: gpu.to_host(gpu.to_device(p.state[0]))}
        return Trial(run, demand=p.demand(paired=variant in (None, "pairs")), stages=stages)

    return Variant(
        "CPU pairs" if backend == "cpu" else variant or "accelerations", prepare, "ours", backend
    )


def _cuda_c(case: Case) -> Trial:
    p = case.problem
    return Trial(c_peers.cuda_c(p.state[0], p.masses, SOFTENING), demand=p.demand(paired=False))


def jitted(form: Callable[..., Any], backend: str, dtype: str) -> Any:
    """A JAX function that runs on this back end, wherever its arguments are."""
    device = bench.jax_on(backend, x64=dtype == "float64")
    import jax

    return jax.jit(form, in_shardings=jax.sharding.SingleDeviceSharding(device))


def _jax(name: str, backend: str, form: Callable[..., Any]) -> Variant:
    def prepare(case: Case) -> Trial:
        pull = jitted(partial(form, SOFTENING), backend, case.problem.dtype)
        import jax

        x, latest = jax.device_put(case.problem.state[0], jax.devices(backend)[0]), [None]

        def run() -> None:
            latest[0] = pull(x).block_until_ready()

        return Trial(run, lambda: np.array(latest[0]))

    return Variant(name, prepare, "peer", backend)


def _rebound(case: Case) -> Trial:
    p = case.problem
    return Trial(partial(peers.Rebound(p.n, SOFTENING).accelerations, p.state[0], None))


def stepping(n: int = 1024, steps: int = 2000, seed: int = 0) -> Case:
    """Many leapfrog steps of a small float32 cluster. The answer is the CPU's, in float64."""
    x, v, masses = (each.astype(np.float32) for each in systems.plummer(n, seed))
    options: dict[str, Any] = {"dt": 1 / steps, "steps": steps, "softening": 0.1, "progress": False}

    def run(state: Any = (x, v, masses), **more: Any) -> tuple[Any, Any]:
        result = nbody.simulate(state[0], state[1], state[2], **options, **more)
        return result.positions, result.velocities

    exact = partial(run, dtype=np.float64, backend="cpu")
    axes = {"n": n, "steps": steps, "dtype": "float32"}
    return Case("steps", axes, (run, (x, v, masses)), exact, 1e-5, steps, "steps", "l2")


def _simulate(case: Case) -> Trial:
    run, state = case.problem
    return Trial(partial(run, [gpu.to_device(each) for each in state]))


SOLVER, CPU = solver("cuda"), solver("cpu")
KERNELS = [solver("cuda", variant) for variant in reversed(cuda.VARIANTS)]
SIMULATE = Variant("simulate", _simulate, "ours")
CUDA_C = Variant("CUDA C", _cuda_c, "peer")
JAX = _jax("JAX", "cuda", peers.jax_broadcast)
CPU_PEERS = {
    "float32": _jax("CPU JAX", "cpu", peers.jax_loop),
    "float64": Variant("REBOUND", _rebound, "peer", "cpu"),
}
