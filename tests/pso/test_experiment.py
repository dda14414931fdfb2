import dataclasses
import logging
from importlib.util import find_spec

import numpy as np
import pytest

from study import bench
from study.bench import CheckError, summary
from study.bench.checking import check
from study.pso import charts, experiment, findings, peers, timers
from study.pso.audit import Problem


def small_race():
    return next(experiment.race("cpu", ((40, 6),)))


def test_the_check_notices_each_kind_of_mistake():
    case = small_race()
    trial = experiment.ON_THE_CPU.prepare(case)
    trial.run()
    right = trial.output()
    assert check("right", right, case) < 0.2
    old, new = right.replay
    nudged = new.x.copy()
    nudged[-1, -1] += 1e-3
    for wrong in [
        right._replace(fun=right.fun + 0.01),
        right._replace(x=np.full(6, 5), fun=150),  # true, but no search
        right._replace(replay=(old, new._replace(x=nudged))),
        right._replace(replay=(old, new._replace(own=old.own))),
        right._replace(replay=(old, new._replace(own=old.own, best=old.best))),
    ]:
        with pytest.raises(CheckError):
            check("wrong", wrong, case)


@pytest.mark.parametrize("peer", experiment.CPU_PEERS, ids=lambda peer: peer.name)
def test_peers_search(peer):
    pytest.importorskip("jax") if "JAX" in peer.name else require_pyswarms()
    case = small_race()
    trial = peer.prepare(case)
    assert check(peer.name, trial.run() or trial.output(), case) < 1


def require_pyswarms():
    """Importing it to find out would write its report.log."""
    if not find_spec("pyswarms"):
        pytest.skip("pyswarms is not installed")


def test_pyswarms_leaves_the_folder_and_logging_alone(tmp_path, monkeypatch):
    require_pyswarms()
    monkeypatch.chdir(tmp_path)
    before = list(logging.root.handlers), logging.root.level
    peers.pyswarms_search(Problem("rastrigin", 1.0, 5, 2, 3, 0))
    assert not list(tmp_path.iterdir()) and (logging.root.handlers, logging.root.level) == before


def test_the_inferred_sizes_fit_the_log():
    log, traces = summary.published("pso"), summary.published("pso_traces")
    n, first = log["coordinates"].to_numpy(), traces.groupby("run")["value"].first().to_numpy()
    assert (abs(first - n / 3) < 3 * np.sqrt(4 / 45 * n)).all()  # three standard deviations
    sizes = [(a * b, iterations) for a, b, iterations in experiment.LOG_RUNS.values()]
    assert sizes == list(zip(n, log["iterations"], strict=True))


def test_the_logs_layout_lists_only_improvements():
    text = timers.as_logged([3.0, 2.0, 2.0, 1.0], dict.fromkeys(timers.LINES, 0.002))
    assert "(0::0->0) =2.0" in text and "(1::" not in text and "(2::0->2) =1.0" in text
    assert "GPU kernel time =2.000000 mS" in text


def test_charts_and_findings_bear_a_partial_table():
    run = bench.Run("pso")
    run.note("other", "other", "other", 1)
    table = run.results()
    assert all(chart(table).png().startswith(b"\x89PNG") for chart in charts.CHARTS.values())
    assert all(np.isnan(target.measured) for target in findings.targets(table))
    assert all(np.isnan(claim.now) for claim in findings.claims(table))


@pytest.mark.parametrize("change", [{"runs": (4,)}, {"sizes": ((64,),)}, {"seeds": -1}])
def test_bad_parameters(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        dataclasses.replace(experiment.PRESETS["quick"], **change)
