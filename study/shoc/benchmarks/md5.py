"""MD5 Hash: find the key that has a given digest, among all keys of one length."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from study import gpu
from study.bench import Case, Trial, Variant
from study.bench.cases import Role
from study.gpu.arrays import Array
from study.shoc import cuda, md5_search, model, opencl, peers, reference
from study.shoc.benchmarks.common import kernel_time
from study.shoc.model import NOT_FOUND, Space, goal_of, heads_of

SPACES = {1: Space(7, 10), 4: Space(5, 70)}  # by size class
LOGIC_LANES = 64  # of a multiprocessor; each step needs them twice, to mix and to rotate


@dataclass(frozen=True)
class Problem:
    """The last key is the one that is timed, so that no search can stop early."""

    space: Space
    seed: int

    def planted(self) -> list[int]:
        """The keys that every variant must find, and then a digest that it must not."""
        drawn = np.random.default_rng(self.seed).integers(self.space.size)
        return [self.space.size - 1, 0, int(drawn), NOT_FOUND]

    def digests(self) -> list[bytes]:
        """The absent one differs from the first in the word that the very last step makes."""
        present = [reference.digest(index, *self.space) for index in self.planted()[:-1]]
        return [*present, bytes(byte ^ (j == 5) for j, byte in enumerate(present[0]))]


def demand(keys: int, steps: int) -> dict[str, float]:
    """The logic unit's work, as the number of FMAs that would take as long."""
    if not gpu.available():
        return {}
    return {"fp32": 2 * steps * keys * gpu.current_device().fp32_lanes / LOGIC_LANES}


def case_of(name: str, space: Space, seed: int, **axes: int) -> Case:
    p = Problem(space, seed)
    return Case(name, axes, p, lambda: np.array(p.planted()), 0, space.size, "hashes")


def cases(size_classes: tuple[int, ...], seed: int, name: str = "MD5 Hash") -> Iterator[Case]:
    return (case_of(name, SPACES[each], seed, size_class=each) for each in size_classes)


def hashing(name: str, queue: Callable[[Array, Any, Space], None], role: Role = "yours") -> Variant:
    """A variant made of ``queue(found, goal, space)``, which puts the index into ``found[0]``."""

    def prepare(case: Case) -> Trial:
        p, found = case.problem, gpu.xp().empty(1, np.int64)
        timed, *others = (tuple(goal_of(digest)) for digest in p.digests())

        def find(goal: Any) -> int:
            found.fill(NOT_FOUND)
            queue(found, goal, p.space)
            return found.item()

        return kernel_time(
            lambda: queue(found, timed, p.space),
            lambda: [found.item(), *map(find, others)],
            reset=lambda: found.fill(NOT_FOUND),
            demand=demand(p.space.size, model.HASH_STEPS),
        )

    return Variant(name, prepare, role)


def _balanced(found: Array, goal: Any, space: Space) -> None:
    cuda.queue_search(
        "full", (found, found), goal, space, range(space.size // heads_of(space).size)
    )


def _in_cuda_c(found: Array, goal: Any, space: Space) -> None:
    peers.queue_md5(found, goal, space, range(space.size // space.values_per_byte))


def _opencl(on: opencl.Target, case: Case) -> Trial:
    p, nothing = case.problem, np.array([NOT_FOUND])
    kernel, found = on.kernel("md5", "md5", **peers.md5_macros(p.space)), on.upload(nothing)
    items, (timed, *others) = p.space.size // p.space.values_per_byte, map(goal_of, p.digests())
    shape = (gpu.blocks_for(items, peers.BLOCK) * peers.BLOCK,), (peers.BLOCK,)

    def enqueue(goal: Any) -> Any:
        on.copy(found, nothing)
        return kernel(on.queue, *shape, found, *goal, np.uint32(0), np.uint32(items))

    def read(_: object = None) -> int:
        return on.download(found, 1, np.int64).item()

    return opencl.timed(
        partial(enqueue, timed),
        lambda: [read(), *(read(enqueue(goal)) for goal in others)],
        demand=demand(p.space.size, model.HASH_STEPS),
    )


def variants() -> list[Variant]:
    """Those that hash every key to the end, by the device's clock."""
    return [
        opencl.variant(_opencl, most_on_cpu=1e8),
        hashing("CUDA C", _in_cuda_c, "peer"),
        hashing("balanced", _balanced, "ours"),
    ]


def _call(name: str, backend: str, variant: str, steps: int) -> Variant:
    def prepare(case: Case) -> Trial:
        p, latest = case.problem, [0]
        timed, *others = p.digests()

        def find(digest: bytes) -> int:
            index = md5_search(digest, *p.space, backend=backend, variant=variant, progress=False)
            return NOT_FOUND if index is None else index

        def run() -> None:
            latest[0] = find(timed)

        needs = demand(p.space.size, steps) if backend == "cuda" else {}
        return Trial(run, lambda: [*latest, *map(find, others)], demand=needs)

    return Variant(name, prepare, "ours", backend)


SEARCH = _call("md5_search", "cuda", "early", model.SEARCH_STEPS)
CPU_HASHING = _call("CPU", "cpu", "full", model.HASH_STEPS)
CPU_SEARCH = _call("CPU md5_search", "cpu", "early", model.SEARCH_STEPS)
