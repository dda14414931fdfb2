"""The stencil's presets, cases and variants, as the harness takes them."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from study import bench, checks, gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.stencil import cpu, cuda, faults, peers, simulate
from study.stencil.model import INSTRUCTIONS, Clock, Model, start
from study.stencil.problem import Problem

TOLERANCE = {"float64": 1e-11, "float32": 2e-3}  # on whole fields, for t_final ≤ 100
GRAPH_STEPS = 100  # even, so that a replay leaves each buffer in its place
SERIAL_UPDATES = 3e8
REFERENCE_UPDATES = 3e7  # beyond this many cell updates NumPy is too slow to give the answer


@dataclasses.dataclass(frozen=True)
class Parameters:
    n: int
    t_final: float
    sizes: tuple[int, ...]  # of the sweep on the GPU
    cpu_sizes: tuple[int, ...]
    on_cpu: bool = True  # whether the CPU runs the n × n case too, and the log's mistakes

    def __post_init__(self) -> None:
        for name in ("n", "sizes", "cpu_sizes"):
            for n in np.ravel(getattr(self, name)):
                checks.integer(name, n, 2)
        if checks.real("t_final", self.t_final, above=0) > 100:
            raise ValueError("t_final must be at most 100: later, rounding outgrows the check")


PRESETS = {
    "quick": Parameters(127, 20.0, (200, 401), (200, 400)),
    "published": Parameters(1024, 100.0, (200, 333, 769, 1249, 2048, 4099, 8192), (400, 2048)),
    "large": Parameters(8192, 0.017, (6007, 12007), (), on_cpu=False),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Parameters that fit this card's memory, and keep the run near a minute and a half."""
    largest = int((device.memory / (24 * 8)) ** 0.5)  # peers and checks hold some twenty fields
    n = min(p.n, largest)
    per_update = max(INSTRUCTIONS / device.fma_rate(8), 40 / device.bandwidth)
    affordable = 3.0 / (per_update * n * n) * Model().time_step(1 / n)
    sizes = tuple(size for size in p.sizes if size <= largest)
    return {"n": n, "t_final": min(p.t_final, float(f"{affordable:.2g}")), "sizes": sizes}


def _answer(p: Problem) -> Any:
    """By NumPy; where that is too slow, by a plain loop that the tests check against it."""
    if p.updates <= REFERENCE_UPDATES:
        return np.array(p.by_numpy(*p.start())[:2])
    if not gpu.available():
        return faults.run(p.shape[0], p.steps * p.dt)
    trial = _cuda_c(dataclasses.replace(p, dtype="float64"))
    trial.run()
    return trial.output and trial.output()


def _case(name: str, n: int, steps: int, dtype: str = "float64") -> Case:
    """The log's start on n × n cells, advanced by some steps."""
    p, axes = Problem((n, n), steps, 1 / n, dtype), {"n": n, "steps": steps, "dtype": dtype}
    return Case(name, axes, p, partial(_answer, p), TOLERANCE[dtype], p.updates, "cell updates")


def log_case(n: int, t_final: float, dtype: str = "float64") -> Case:
    """The log's experiment."""
    return _case("log", n, Clock(Model().time_step(1 / n)).step_at(t_final), dtype)


def opening(case: Case) -> Case:
    """As much of the start of a log case as one CPU thread takes in about a second."""
    p, most = case.problem, max(1, int(SERIAL_UPDATES / case.problem.tissue.cells))
    return case if p.steps <= most else _case("log", p.shape[0], most, p.dtype)


def sweep(name: str, sizes: tuple[int, ...], updates: float) -> Iterator[Case]:
    """Other sizes, each for about this many cell updates but never past t = 100."""
    for n in sizes:
        most = min(6000, int(100 / Model().time_step(1 / n)))
        yield _case(name, n, min(most, 96 * max(1, round(updates / n**2 / 96))))


def _replayed(p: Problem, step: Callable[[Any, Any, Any], None], graph: bool = True) -> Trial:
    """Repeat ``step(e, e_next, r)``, swapping the two buffers of the excitation."""
    fields = gpu.xp().empty((3, *p.shape), p.dtype)
    buffers, r = (fields[0], fields[2]), fields[1]

    def steps(count: int) -> Callable[[], object]:
        def queue() -> None:
            for i in range(count):
                step(buffers[i % 2], buffers[1 - i % 2], r)

        return gpu.capture(queue) if graph and count else queue

    start(*fields[:2])
    chunk, rest = steps(min(GRAPH_STEPS, p.steps)), steps(p.steps % GRAPH_STEPS)

    def run(chunks: int = p.steps // GRAPH_STEPS, finish: bool = True) -> None:
        for _ in range(chunks):
            chunk()
        if finish:
            rest()

    some = max(1, p.steps // GRAPH_STEPS // 20)
    return Trial(
        run,
        lambda: gpu.xp().stack([buffers[p.steps % 2], r]),
        lambda: start(*fields[:2]),
        demand=p.demand(),
        slice=(some * GRAPH_STEPS / p.steps, lambda: run(some, False)) if p.steps > 200 else None,
    )


def stepwise(
    name: str, step: Callable[..., None], role: Role = "yours", *, graph: bool = True
) -> Variant:
    """A variant made of ``step(e, e_next, r, c)``, which launches the kernels of one time step."""

    def prepare(case: Case) -> Trial:
        c = case.problem.tissue.c
        return _replayed(case.problem, lambda e, e_next, r: step(e, e_next, r, c), graph)

    return Variant(name, prepare, role)


def solver(backend: str, variant: str | None = None) -> Variant:
    """A back end of ``simulate`` on a state that is already in place."""

    def prepare(case: Case) -> Trial:
        p = case.problem
        stepper: Any = (cuda if backend == "cuda" else cpu).steppers(p.tissue, variant)(())
        trial = Trial(
            lambda: stepper.advance(p.steps),
            lambda: gpu.namespace(stepper.fields[0]).stack(stepper.fields),
            lambda: start(*stepper.fields),
        )
        if backend == "cpu":
            some = min(p.steps, 2 * stepper.quantum)
            return dataclasses.replace(trial, slice=(some / p.steps, lambda: stepper.advance(some)))
        download = {"transfer": lambda: [*map(gpu.to_host, stepper.fields)]}
        demand = p.demand(np.inf if stepper.variant == "resident" else stepper.plan.depth)
        return dataclasses.replace(
            trial, demand=demand, stages=download if p.shape[0] <= 2048 else {}
        )

    def prepare_if_it_fits(case: Case) -> Trial:
        try:
            return prepare(case)
        except ValueError as error:
            raise bench.Unavailable(str(error)) from error

    name = f"CPU {variant}" if backend == "cpu" else variant or "default kernel"
    return Variant(name, prepare_if_it_fits, "ours", backend)


def _whole_call(case: Case) -> Trial:
    p = case.problem
    fields = p.start(gpu.xp())

    def run() -> Any:
        result = simulate(t_final=p.steps * p.dt, dtype=p.dtype, initial=fields, progress=False)
        latest[:] = result.excitation, result.recovery

    latest: list[Any] = []
    return Trial(run, lambda: gpu.xp().stack(latest), latest.clear, demand=p.demand(np.inf))


def _cuda_c(p: Problem) -> Trial:
    step = peers.cuda_c(p)
    return _replayed(p, lambda e, e_next, r: step(e, r, e_next, r))


def _jax(backend: str) -> Variant:
    def prepare(case: Case) -> Trial:
        p = case.problem
        device = bench.jax_on(backend, x64=p.dtype == "float64")
        import jax

        fields = jax.device_put(tuple(p.start()), device)
        loop = peers.jax_loop(p.steps, p.dx, p.dt, p.model)
        latest: list[Any] = [None]

        def run() -> None:
            latest[0] = jax.block_until_ready(loop(*fields))

        xp = gpu.xp() if backend == "cuda" else np
        return Trial(run, lambda: xp.stack([xp.asarray(field) for field in latest[0]]))

    return Variant("JAX" if backend == "cuda" else "CPU JAX", prepare, "peer", backend)


SIMULATE = Variant("simulate", _whole_call, "ours")
KERNELS = [solver("cuda", variant) for variant in reversed(cuda.VARIANTS)]
PEERS = [
    Variant("CUDA C graph", lambda case: _cuda_c(case.problem), "peer"),
    _jax("cuda"),
]
CPU = [solver("cpu", variant) for variant in reversed(cpu.VARIANTS)]
CPU_PEER = _jax("cpu")


def as_logged(n: int, t_final: float, seconds: float, fields: Any) -> str:
    """A run in the layout of the log, whose rates count 28 flops and 32 bytes a cell update."""
    dt = Model().time_step(1 / n)
    steps, e = Clock(dt).step_at(t_final), gpu.to_host(fields[0])
    rate = n * n * steps / seconds / 1e9
    return (
        f"Grid Size : {n}\nDuration of Sim : {t_final:g}\nTime step dt : {dt:g}\n"
        f"Process geometry: 1 x 1\nNumber of Iterations : {steps}\n"
        f"Elapsed Time (sec) : {seconds:g}\nSustained Gflops Rate : {28 * rate:g}\n"
        f"Sustained Bandwidth (GB/sec): {32 * rate:g}\n"
        f"Max: {e.max():g} L2norm: {np.sqrt(np.mean(e**2)):g}"
    )
