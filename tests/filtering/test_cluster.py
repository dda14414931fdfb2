import os
import signal

import numpy as np
import psutil
import pytest

from study import filtering
from study.filtering import cluster
from study.filtering.model import MODES

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
SKEWED = [0.1, 0.2, 0.3, 0.4]
NOISE = np.random.default_rng(0).standard_normal(60_000)


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback, with no dashboard."""
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as local,
        distributed.Client(local, set_as_default=False) as connected,
    ):
        yield connected


def worker_ids(client):
    client.wait_for_workers(2, timeout=90)
    return set(client.run(os.getpid).values())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "chunks", "axis"), [(2000, 333, 0), ((700, 4), (50, 3), 0), ((3, 40), 7, -1)]
)
def test_a_dask_array_stays_lazy_and_equals_the_whole(agrees, mode, shape, chunks, axis):
    x, options = np.resize(NOISE, shape), {"passes": 40, "mode": mode, "axis": axis, "cval": 2}
    lazy = filtering.correlate(da.from_array(x, chunks), SKEWED, **options, backend="cpu")
    assert isinstance(lazy, da.Array) and (lazy.shape, lazy.dtype) == (x.shape, x.dtype)
    assert abs(lazy.compute(scheduler="threads") - agrees(x, SKEWED, **options)).max() < 1e-13


@pytest.mark.parametrize("n", [0, 9])
def test_lazy_integers_become_floats(n):
    result = filtering.correlate(da.arange(n, chunks=4), [0.5]).compute(scheduler="sync")
    assert result.dtype == np.float64 and np.array_equal(result, np.arange(n) / 2)


def test_bad_requests_are_named():
    lazy = da.ones(9, chunks=3)
    with pytest.raises(ValueError, match="^x has chunks of unknown size"):
        filtering.correlate(lazy[lazy > 0], SKEWED)
    with pytest.raises(ValueError, match="^devices"):
        filtering.correlate(lazy, SKEWED, devices=[0])
    with pytest.raises(ValueError, match="^out"):
        filtering.correlate(lazy, SKEWED, out=np.zeros(9))
    with pytest.raises(TypeError, match="^x"):
        filtering.correlate(1j * lazy, SKEWED)
    with pytest.raises(TypeError, match="^client"):
        filtering.correlate(NOISE, SKEWED, client=object())


def test_the_cluster_listens_on_loopback_only(client):
    for pid in {os.getpid(), *worker_ids(client)}:
        sockets = psutil.Process(pid).net_connections()
        assert {s.laddr.ip for s in sockets if s.status == "LISTEN"} == {"127.0.0.1"}


@pytest.mark.parametrize("mode", MODES)
def test_a_client_equals_scipy(agrees, client, mode):
    agrees(NOISE, SKEWED, passes=100, mode=mode, cval=1, client=client)


def test_a_worker_killed_midway_changes_nothing(client, monkeypatch):
    monkeypatch.setattr(cluster, "TASK_BYTES", NOISE.nbytes // 24)
    expected = filtering.correlate(NOISE, SKEWED, passes=100, client=client)
    victim, written = min(worker_ids(client)), []

    class Deadly(np.ndarray):
        def __setitem__(self, box, values):
            written.append(box)
            if len(written) == 3:
                os.kill(victim, signal.SIGKILL)
            super().__setitem__(box, values)

    out = np.zeros_like(NOISE).view(Deadly)
    filtering.correlate(NOISE, SKEWED, passes=100, client=client, out=out)
    assert len(written) == 24 and np.array_equal(out, expected)
    assert victim not in worker_ids(client)


def test_a_dask_array_outlives_a_worker_too(agrees, client, tmp_path):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id == (7,) and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    x = da.from_array(NOISE, 5000).map_blocks(die_once, meta=NOISE[:0])
    result = client.compute(filtering.correlate(x, SKEWED, passes=100, client=client)).result()
    assert marker.exists()
    assert abs(result - agrees(NOISE, SKEWED, passes=100)).max() < 1e-13
