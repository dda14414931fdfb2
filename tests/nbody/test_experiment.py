import dataclasses

import numpy as np
import pandas as pd
import pytest
from support import notebook

from study import bench, gpu
from study.bench.checking import CheckError, check
from study.gpu.device import SIMULATOR
from study.nbody import charts, experiment, findings, launches, peers, reference, replay
from study.nbody.experiment import Cloud, forces
from study.nbody.kernels.bands import row_start

CARD = dataclasses.replace(SIMULATOR, multiprocessors=132, memory=1 << 37)  # for 1,056 warps


@pytest.mark.parametrize("n", [2, 640, 641, 16_384, 131_073, 3_000_017])
@pytest.mark.parametrize("held", [9, 20])
def test_bands_cover_the_triangle_in_linear_memory(n, held):
    tile = 32 * held
    planned, size = launches.plan(n, tile, CARD)
    firsts = [[band.first + row * tile for row in range(band.rows)] for band, _ in planned]
    assert [first for rows in firsts for first in rows] == list(range(0, n, tile))
    for (band, warps), rows in zip(planned, firsts, strict=True):
        work = sum(-(-(n - first) // band.width) for first in rows)
        assert (warps - 1) * band.share < row_start(band.rows, band) == work <= warps * band.share
        assert warps <= 1056
    assert size <= 3 * 128 * n + 3_000_000


@pytest.mark.parametrize("n", [8192, 16_384, 17_001, 131_072])
def test_the_busiest_warp_has_little_more_than_its_share(n):
    bands = [band for band, _ in launches.plan(n, 640, CARD)[0]]
    turns = sum(band.share * band.width for band in bands)
    assert turns < 1.1 * n * (n + 640) / 2 / 640 / 1056


def test_the_reference_on_a_triangle():
    x, masses = [[0, 0, 0], [3, 0, 0], [0, 4, 0]], np.array([1, 9, 32])
    assert np.allclose(reference.accelerations(x, masses, G=2)[0], [2, 4, 0])
    assert np.allclose(reference.accelerations(x[:2], 125, softening=4)[0], [3, 0, 0])
    assert reference.energy(x, np.eye(3), masses) == pytest.approx(21 - 3 - 8 - 57.6)


@pytest.mark.kernels
@pytest.mark.parametrize("index", range(5))
def test_the_logs_kernels_replay_any_n(index):
    n = 7 if gpu.SIMULATED else 1001
    kicker, case = notebook("nbody").logs_kernels[index], forces(Cloud(n))
    steps = replay.Replay(kicker, 2)
    trial = steps.prepare(case)
    trial.run()
    assert check(kicker.name, trial.output(), case) < 1e-5
    trial.run()
    x, v = case.problem.state.astype(float)
    for _ in range(2):
        v += 0.01 * reference.accelerations(x, softening=experiment.SOFTENING)
        x += 0.01 * v
    assert np.median(abs(replay.vectors(steps.bodies)[0] - x)) < 1e-6


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "weighted"), experiment.FORMS)
def test_the_cuda_c_peer(dtype, weighted):
    case = forces(Cloud(1001, dtype, weighted))
    check("CUDA C", experiment.CUDA_C.prepare(case).run(), case)


@pytest.mark.parametrize(("dtype", "module"), [("float32", "jax"), ("float64", "rebound")])
def test_the_cpu_peers(dtype, module):
    pytest.importorskip(module)
    case = forces(Cloud(130, dtype))
    trial = experiment.CPU_PEERS[dtype].prepare(case)
    found = trial.run()
    check(module, trial.output() if trial.output else found, case)


def test_the_batched_jax_peer(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setattr(peers, "JAX_BATCH", 3000)
    case = forces(Cloud(131))
    check("JAX", np.array(peers.jax_broadcast(experiment.SOFTENING, case.problem.state[0])), case)


def test_the_solver_is_held_to_the_tighter_tolerance():
    run, case = bench.Run("nbody"), forces(Cloud(50))

    def slightly_wrong(role):
        return bench.Variant(role, lambda c: bench.Trial(lambda: 1.00003 * c.answer), role, "cpu")

    experiment.measure(run, case, [slightly_wrong("log")])
    with pytest.raises(CheckError):
        experiment.measure(run, case, [slightly_wrong("ours")])


def test_charts_and_findings_need_no_gpu():
    run = bench.Run("nbody")
    experiment.measure(run, forces(Cloud(50), "cpu"), [experiment.CPU])
    table = run.results()
    drawn = {name: chart(table) for name, chart in charts.CHARTS.items()}
    assert len(drawn["replication"].axes[0].patches) == len(findings.published()) == 12
    assert [line.get_label() for line in drawn["cpu"].axes[0].lines] == ["CPU pairs, float32"]
    assert all(np.isnan(target.measured) for target in findings.targets(table))
    assert findings.claims(table)[0].then == pytest.approx(59.105)


def test_a_target_is_the_worst_of_its_sizes():
    times = {4096: 9.0, 20_000: 0.8, 140_000: 0.5, 300_000: 0.4}
    rows = [("accelerations", n, t) for n, t in times.items()] + [("CUDA C", n, 1.0) for n in times]
    table = pd.DataFrame(rows, columns=["variant", "n", "median"])
    found = findings.targets(table.assign(quantity="time", **findings.PLAIN))
    assert [(t.goal, t.measured) for t in found if t.measured > 0] == [(1.8, 2.0), (1.3, 1.25)]
