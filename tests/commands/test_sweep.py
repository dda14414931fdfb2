import pytest

from study import tables
from study.commands import sweep


def swept(clone):
    return [each.provenance["overrides"] for each in clone.records()[1:]]


def test_commas_part_the_values_except_inside_brackets(clone):
    assert sweep.grid("saxpy", {"sizes": "[1,2], 3", "scale": "1,1.0,1e-5"}) == [
        {"sizes": sizes, "scale": scale} for sizes in ([1, 2], [3]) for scale in (1.0, 1e-5)
    ]


def test_a_sweep_passes_a_failure_and_resumes_with_it(clone, command):
    (clone.root / "broken").touch()
    clone.insert(2, "import os\nassert scale != 1 or not os.path.exists('broken')")
    words = ("sweep", "saxpy", "-p", "scale=1,3", "sizes=[5,6]")
    status, text = command(*words)
    assert status == 1
    assert "at scale=1.0 sizes=[5, 6], saxpy-" in text
    assert swept(clone) == [{"scale": 3, "sizes": [5, 6]}]

    (clone.root / "broken").unlink()
    status, text = command(*words)
    assert (status, "1 of 2 points to measure" in text) == (0, True)
    assert [point["scale"] for point in swept(clone)] == [3, 1]
    table = tables.read_csv(clone.out / "sweeps/saxpy.csv").query("quantity == 'time'")
    rows = table.query("variant == 'NumPy'")[["sweep scale", "n"]]
    assert rows.to_numpy().tolist() == [[1, 5], [1, 6], [3, 5], [3, 6]]
    assert "0 of 2 points" in command("sweep", "saxpy", "-p", "sizes=[5,6]", "scale=3,1")[1]

    here = [sweep._seat("saxpy")]
    assert len(sweep._done("saxpy", clone.out, "quick", here)) == 2
    assert not sweep._done("saxpy", clone.out, "published", here)
    assert not sweep._done("saxpy", clone.out, "quick", [here[0]._replace(machine="another")])
    (clone.root / "study/saxpy/faster.py").touch()
    assert not sweep._done("saxpy", clone.out, "quick", here)


def test_workers_that_share_a_machine_take_turns(clone, command):
    distributed = pytest.importorskip("distributed")
    diary = "with open('diary', 'a') as diary:\n    diary.write('{} ')"
    clone.insert(2, diary.format("begin"))
    clone.insert(-1, diary.format("end"))
    local = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": clone.root / "dask"}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(clone.root)  # workers inherit it, and so import the clone
        cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=2, **local)
    with cluster:
        words = ("sweep", "saxpy", "-p", "scale=1,3", "--scheduler", cluster.scheduler_address)
        status, text = command(*words)
        assert status == 0, text
        assert "0 of 2 points" in command(*words)[1]
    assert swept(clone) == [{"scale": 1}, {"scale": 3}]
    assert (clone.root / "diary").read_text() == "begin end begin end "


def test_each_card_gets_its_own_points():
    distributed = pytest.importorskip("distributed")
    local = {"processes": False, "protocol": "inproc://", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with distributed.Client(n_workers=3, **local) as client:
        cards = dict(zip(client.nthreads(), "001", strict=True))
        seats = {w: sweep.Seat("host", card, "Card", "published", "") for w, card in cards.items()}

        def measure(point):
            return point, distributed.get_worker().address

        results = dict(sweep._spread(client, seats, measure, list(range(6))))
    assert sorted(results) == list(range(6))
    assert sorted(cards[worker] for worker in set(results.values())) == ["0", "1"]
