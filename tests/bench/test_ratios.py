import numpy as np
import pandas as pd
import pytest

from study import catalogue
from study.bench import ratios
from study.bench.draws import between, prime
from study.bench.survey import Survey, generator

ROOMS = list(catalogue.notebooks())


def test_totals():
    def row(kind, ratio, share, seconds, work, memory, data):
        labels = dict.fromkeys(["machine", "experiment", *ratios.DRAW], "") | {"kind": kind}
        costs = {"cold call": seconds + 1, "host memory": memory, "device memory": 0, "data": data}
        timing = {"ratio": ratio, "peer share": share, "seconds": seconds, "work": work}
        return labels | costs | timing

    rows = [
        row("tiny", 0.9, 0.6, 1, 1, 1, 1),
        row("base", 2, np.nan, 2, 10, 100, 50),
        row("tenfold", 8, 0.4, 30, 100, 200, 200),
    ]
    (total,) = ratios.totals(pd.DataFrame(rows)).to_dict("records")
    assert (total["cases"], total["behind"], total["worst"]) == (3, 1, 0.9)
    assert total["geometric mean"] == pytest.approx(4)
    assert total["mean of all"] == pytest.approx(14.4 ** (1 / 3))
    assert (total["time growth"], total["memory growth"]) == (1.5, 0.2)
    assert total["slowest first call, s"] == 31


def test_a_notebooks_row_with_no_peer_is_no_job():
    survey = Survey("shoc", "cpu", 3, ["tiny"])
    survey.take(next(survey.draws()))
    record = survey.record()
    record.samples.drop(record.samples.index[record.samples["role"] == "peer"], inplace=True)
    assert ratios.ratios([record])["ratio"].isna().tolist() == [True]
    record.samples["kind"] = "notebook"
    assert ratios.ratios([record]).empty


def test_drawn_numbers():
    rng = np.random.default_rng(0)
    assert {between(rng, 2, 5) for _ in range(200)} == {2, 3, 4, 5}
    assert {prime(rng, 8, 16) for _ in range(200)} == {11, 13, 17}


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
@pytest.mark.parametrize("name", ROOMS)
def test_draws_cover_the_kinds_and_follow_the_seed(name, backend):
    def drawn(seed):
        draws = catalogue.room(name, "untuned").draws(generator(seed, name, backend), backend)
        return [(d.function, d.kind, d.size, d.options, d.way) for d in draws]

    assert drawn(1) == drawn(1) != drawn(2)
    _, kinds, _, _, ways = zip(*drawn(1), strict=True)
    assert set(kinds) == {"tiny", "prime", "skinny", "base", "tenfold"}
    assert {way.backend for way in ways} == {backend}
    base, tenfold = (
        [(f, o, w) for f, k, _, o, w in drawn(1) if k == x] for x in ("base", "tenfold")
    )
    assert set(tenfold) <= set(base) and len(set(base)) == len(base)


@pytest.mark.parametrize("name", ROOMS)
def test_a_tiny_draw_is_checked_and_timed_beside_a_peer(name):
    survey = Survey(name, "cpu", 3, ["tiny"])
    survey.take(next(survey.draws()))
    (row,) = ratios.ratios([survey.record()]).to_dict("records")
    assert row["ratio"] > 0 and row["cold call"] > 0 and row["data"] > 0
