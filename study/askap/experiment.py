"""The gridder's presets, cases and variants, as the harness takes them."""

import dataclasses
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from study import askap, checks, gpu
from study.askap import peers, reference, workload
from study.askap.kernels import probe
from study.askap.model import INSTRUCTIONS, Samples
from study.bench import Case, CheckError, Trial, Variant
from study.bench.cases import Role

OPERATIONS = ("gridding", "degridding")
TOLERANCE = 1e-5  # on the whole output, relative to its norm
REFERENCE_SAMPLES = 5000  # beyond this many, NumPy is too slow to give the answer
SPOTS = 32  # values that NumPy then checks
SWEEP_STAMPS, SWEEP_SAMPLES = 256, 2_000_000


@dataclasses.dataclass(frozen=True)
class Parameters:
    samples: int
    side: int  # of the image
    support: int  # stamps are 2 × support + 1 wide
    sizes: tuple[int, ...]  # other stamp widths
    counts: tuple[int, ...]  # other numbers of samples
    cpu_samples: int  # 0 leaves the comparison on the CPU out
    seed: int = 0

    def __post_init__(self) -> None:
        least = {"samples": 1, "side": 16, "support": 0, "sizes": 1, "counts": 1}
        for name, given in dataclasses.asdict(self).items():
            for each in np.ravel(given):
                checks.integer(name, each, least.get(name, 0))
        widest = min(self.side // 4, 1023)
        if 2 * self.support + 1 > widest:
            raise ValueError(f"support must be at most {(widest - 1) // 2} for this side")
        if max(self.sizes, default=0) > widest:
            raise ValueError(f"sizes must be at most {widest} for this side")


PRESETS = {
    "quick": Parameters(4000, 1024, 16, (7, 17, 65), (100, 1000, 10_000), 4000),
    "published": Parameters(
        workload.SAMPLES,
        workload.SIDE,
        workload.SUPPORT,
        (7, 15, 33, 65, 129, 200),
        (100, 1000, 10_000, 100_000),
        5000,
    ),
    "large": Parameters(320_000, 8192, workload.SUPPORT, (), (), 0),
}


def fit(p: Parameters, device: gpu.Device) -> dict[str, Any]:
    """Parameters that fit this card's memory: checks hold about a dozen images."""
    largest = int((device.memory / (12 * 8)) ** 0.5)
    return {"side": min(p.side, max(workload.SIDE, largest))}


@dataclasses.dataclass(frozen=True)
class Problem:
    """The inputs of both operations. ``data`` says what they are made of."""

    data: str  # "log", "random" or "clustered"
    values: np.ndarray
    image: np.ndarray
    samples: Samples
    table: np.ndarray

    @property
    def points(self) -> int:
        return len(self.values) * self.table[0].size

    @cached_property
    def on_device(self) -> "Problem":
        values, image, table, *samples = map(
            gpu.to_device, (self.values, self.image, self.table, *self.samples)
        )
        return Problem(self.data, values, image, Samples(*samples), table)

    def call(self, operation: str, **options: Any) -> Callable[[], Any]:
        """The public function, with its arguments bound."""
        where = (*self.samples, self.table)
        if operation == "degridding":
            return partial(askap.degrid, self.image, *where, **options)
        return partial(askap.grid, self.values, *where, shape=self.image.shape, **options)

    def solve(self, operation: str, **options: Any) -> Any:
        return self.call(operation, **options)()

    def answer(self, operation: str) -> Any:
        """By NumPy; where that is too slow, by the CPU back end, spot-checked by NumPy."""
        if len(self.values) > REFERENCE_SAMPLES:
            answer = self.solve(operation, backend="cpu")
            self._spot_check(answer)
        elif operation == "degridding":
            answer = reference.degrid(self.image, *self.samples, self.table)
        else:
            answer = reference.grid(self.values, *self.samples, self.table, self.image.shape)
        return gpu.to_device(answer) if gpu.available() else answer

    def _spot_check(self, answer: np.ndarray) -> None:
        some = np.linspace(0, len(self.values) - 1, SPOTS, dtype=int)
        rows, cols, stamps = (each[some] for each in self.samples)
        if answer.ndim == 1:
            got, right = answer[some], reference.degrid(self.image, rows, cols, stamps, self.table)
        else:
            pixel = partial(reference.pixel, self.values, *self.samples, self.table)
            got, right = answer[rows, cols], np.array(list(map(pixel, rows, cols)))
        if not np.linalg.norm(got - right) <= TOLERANCE * np.linalg.norm(right):
            raise CheckError("the CPU back end disagrees with NumPy, so it cannot give the answer")

    def demand(self) -> dict[str, float]:
        """Arithmetic, and eight bytes a point from L2, unless the L1 cache can serve them."""
        needs: dict[str, float] = {"fp32": INSTRUCTIONS * self.points}
        return needs if self.data == "clustered" else {**needs, "L2": 8 * self.points}


def noise(generator: np.random.Generator, *shape: int) -> np.ndarray:
    pairs = generator.random((*shape, 2), np.float32)
    pairs -= 0.5
    return pairs.view(np.complex64)[..., 0]


def log_problem(count: int, side: int, support: int) -> Problem:
    """The benchmark's own: values of one, an image of ones, and a real table."""
    samples = workload.place(workload.baselines(count), side, support)
    values, image = np.ones(count, np.complex64), np.ones((side, side), np.complex64)
    return Problem("log", values, image, samples, workload.table(support))


def randomised(p: Problem, seed: int) -> Problem:
    """The same samples with complex noise for data, which no wrong index or sign survives."""
    generator = np.random.default_rng(seed)
    values, image, table = (noise(generator, *a.shape) for a in (p.values, p.image, p.table))
    return Problem("random", values, image, p.samples, table)


def scattered(
    generator: np.random.Generator, count: int, shape: Any, table: Any, *, clustered: bool
) -> Samples:
    """Samples spread over a whole image or, as a real telescope's are, crowded at its centre.

    ``shape`` is the image's, and ``table`` starts with the number of stamps and their width.
    """
    room = np.subtract(shape, table[1])[:, None]
    place = generator.normal(0.5, 0.01, (2, count)) if clustered else generator.random((2, count))
    rows, cols = (room * place.clip(0, 1)).astype(np.int32)
    return Samples(rows, cols, generator.integers(table[0], size=count, dtype=np.int32))


def resampled(p: Problem, count: int, seed: int, *, clustered: bool = False) -> Problem:
    """The same image and table with other samples."""
    generator = np.random.default_rng(seed)
    samples = scattered(generator, count, p.image.shape, p.table.shape, clustered=clustered)
    data = "clustered" if clustered else "random"
    return Problem(data, noise(generator, count), p.image, samples, p.table)


def sweeps(p: Problem, parameters: Parameters) -> Iterator[tuple[str, Problem]]:
    """Other stamp widths at about a third of the work, other counts, and crowded samples."""
    seed = parameters.seed
    for size in parameters.sizes:
        table = noise(np.random.default_rng(seed), SWEEP_STAMPS, size, size)
        count = max(1, min(SWEEP_SAMPLES, p.points // (3 * size**2)))
        yield "size", resampled(dataclasses.replace(p, table=table), count, seed)
    for count in parameters.counts:
        yield "count", resampled(p, count, seed)
    yield "spread", resampled(p, len(p.values), seed, clustered=True)


def case(name: str, operation: str, p: Problem) -> Case:
    axes = {"operation": operation, "data": p.data, "count": len(p.values)}
    axes |= {"size": p.table.shape[1], "side": len(p.image)}
    return Case(name, axes, p, partial(p.answer, operation), TOLERANCE, p.points, "points", "l2")


def launches(name: str, launch: Callable[..., None], role: Role = "yours") -> Variant:
    """A variant made of ``launch(values, image, samples, table)``, on device arrays.

    For gridding it adds to an image of zeros, and for degridding it fills the values. Its launches
    are recorded as a graph, so Python's cost for each is not counted.
    """

    def prepare(case: Case) -> Trial:
        p, gridding = case.problem.on_device, case.axes["operation"] == "gridding"
        out = gpu.xp().empty_like(p.image if gridding else p.values)
        arrays = (p.values, out) if gridding else (out, p.image)
        run = gpu.capture(lambda: launch(*arrays, p.samples, p.table))
        return Trial(run, lambda: out, lambda: out.fill(0 if gridding else np.nan), 1, p.demand())

    return Variant(name, prepare, role)


def solver(variant: str | None = None) -> Variant:
    """The whole public call, with its checks and its sort, on arrays that are on the card."""

    def prepare(case: Case) -> Trial:
        p, stages = case.problem.on_device, {}
        if case.name == "log" and variant is None:
            stages["transfer"] = lambda: dataclasses.replace(case.problem).on_device
        run = p.call(case.axes["operation"], variant=variant)
        return Trial(run, demand=p.demand(), stages=stages)

    return Variant(f"solver, {variant}" if variant else "solver", prepare, "ours")


def _on_cpu(variant: str) -> Variant:
    def prepare(case: Case) -> Trial:
        operation = case.axes["operation"]
        return Trial(case.problem.call(operation, backend="cpu", variant=variant))

    return Variant(f"CPU {variant}", prepare, "ours", "cpu")


def _numpy(case: Case) -> Trial:
    p = case.problem
    if case.axes["operation"] == "gridding":
        return Trial(partial(peers.numpy_grid, p.values, p.samples, p.table, p.image.shape))
    return Trial(partial(peers.numpy_degrid, p.image, p.samples, p.table))


def _cuda_c(kernel: str) -> Variant:
    return launches(f"CUDA C {kernel.replace('_', ' ')}", partial(peers.launch, kernel), "peer")


SOLVER = solver()
PEERS = {
    "gridding": [_cuda_c("atomics"), _cuda_c("paired_atomics")],
    "degridding": [_cuda_c("shuffles")],
}
CPU_THREADED = _on_cpu("threaded")
CPU = [Variant("CPU NumPy", _numpy, "peer", "cpu"), _on_cpu("serial"), CPU_THREADED]


def l2_ceiling() -> tuple[Case, Variant]:
    """The rate at which the L2 cache can be read."""
    pieces = max(1, gpu.current_device().l2 // 4 // (4 * probe.PIECE))
    source = (np.arange(pieces * probe.PIECE) % 1021).astype(np.float32)
    answer = source.reshape(pieces, probe.LOADS, probe.THREADS, 4).sum((1, 3)).ravel()
    blocks = 1024 * pieces

    def prepare(_: Case) -> Trial:
        values, sums = gpu.to_device(source), gpu.xp().zeros(answer.shape, np.float32)
        run = partial(gpu.launch, probe.read_pieces, blocks, probe.THREADS, values, pieces, sums)
        return Trial(run, lambda: sums)

    work = 4 * probe.PIECE * blocks
    return Case("ceiling", {}, None, lambda: answer, 0, work, "bytes"), Variant(
        "L2", prepare, "ours"
    )


def as_logged(system: str, operation: str, points: float, seconds: float) -> str:
    """A run in the layout of the Phoronix log."""
    return (
        f"ASKAP tConvolveCuda\nProcessing: {operation.capitalize()}\n"
        f"Million Grid Points Per Second > Higher Is Better\n"
        f"{system} . {points / seconds / 1e6:.2f} |{'=' * 30}\n"
    )
