import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import gpu
from study.bench.checking import check
from study.filtering import cpu, experiment, model, reference, shards
from study.filtering.problems import PERIOD, Problem
from study.gpu import transfer


@settings(max_examples=300)
@given(data=st.data(), variant=st.sampled_from(cpu.VARIANTS))
def test_it_equals_scipy(agrees, requests, data, variant):
    x, weights, options = data.draw(requests(9000, most_passes=30))
    agrees(x, weights, **options, backend="cpu", variant=variant)


@settings(max_examples=100)
@given(data=st.data())
def test_the_reference_equals_scipy(agrees, requests, data):
    x, weights, options = data.draw(requests(50, dtypes=["float64"]))
    x, options = x.ravel()[:50], {key: options[key] for key in options.keys() - {"axis"}}
    checked = agrees(x, weights, **options, backend="cpu")
    assert abs(reference.correlate(x, weights, **options) - checked).max() < 1e-13


@settings(max_examples=200)
@given(data=st.data(), size=st.sampled_from([300, 4000]))
def test_small_shards_change_nothing(agrees, requests, data, size):
    x, weights, options = data.draw(requests(3000, most_passes=6, taps=[1, 2, 3, 4, 7]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "CPU_SHARD_BYTES", max(size, x.nbytes // 30))
        agrees(x, weights, **options, backend="cpu", out=np.empty_like(x))


def test_weights_far_longer_than_a_tile(agrees):
    rng = np.random.default_rng(1)
    agrees(rng.random(7000, np.float32), rng.random(5001) / 2500, passes=2, backend="cpu")


def test_folding_stops_short_of_underflow():
    f = model.Filter(np.array([0.25, 0.5, 0.25]), 1, 100, model.REFLECT, np.float32(0))
    assert [len(stage) for stage in f.stages(folded=True)] == [101, 101]
    assert f.stages(folded=True)[0].min() > np.finfo(np.float32).tiny


@pytest.mark.parametrize("n", [500, 3 * PERIOD + 5, 6 * PERIOD - 1])
def test_the_repeated_answer_is_the_references(n):
    p = Problem(n, passes=7, taps=5)
    expected = reference.correlate(p.on_host, p.weights, p.passes)
    assert abs(gpu.to_host(p.answer()) - expected).max() < 1e-7


@pytest.mark.parametrize("variant", experiment.CPU + experiment.CPU_PEERS, ids=lambda v: v.name)
def test_the_contenders_do_the_same_job(variant):
    case = Problem(3000, 100).case("log")
    assert check(variant.name, variant.prepare(case).run(), case) < 1e-6


def test_an_error_in_one_thread_stops_the_rest():
    begun = []

    def work(item):
        begun.append(item)
        time.sleep(0.01)
        return 1 / item

    with pytest.raises(ZeroDivisionError):
        list(transfer.in_threads(work, range(1000), 2))
    count = len(begun)
    assert list(transfer.in_threads(abs, [-1, -2, -3], 2)) == [1, 2, 3]
    assert len(begun) == count < 1000
