import itertools
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from study import gpu
from study.bench.checking import check
from study.filtering import cpu, experiment, model, reference, shards
from study.filtering.problems import PERIOD, Problem
from study.gpu.cpu.threads import in_threads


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
        patch.setattr(cpu, "THREAD_COST", 100)
        agrees(x, weights, **options, backend="cpu", out=np.empty_like(x))


@pytest.mark.parametrize("mode", model.MODES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_short_rows(agrees, mode, dtype):
    rng = np.random.default_rng(3)
    for n, inner, passes in itertools.product((1, 2, 9, 27, 63), (1, 2, 7, 40), (1, 3)):
        x = rng.standard_normal((301, n, inner)).astype(dtype)
        options = {"passes": passes, "axis": 1, "mode": mode, "cval": 2, "origin": -1}
        agrees(x, [0.3, -0.4, 0.2, 0.1], **options, backend="cpu")


def test_weights_far_longer_than_a_tile(agrees):
    rng = np.random.default_rng(1)
    agrees(rng.random(7000, np.float32), rng.random(5001) / 2500, passes=2, backend="cpu")


@pytest.mark.parametrize(
    "shape", [(300_001,), (3, 50_001), (40_000, 5), (3, 20, 3000), (9000, 2, 9)]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_threads_share_every_kind_of_tile(agrees, monkeypatch, shape, dtype):
    monkeypatch.setattr(cpu, "threads", lambda: 3)
    x = np.random.default_rng(2).standard_normal(shape).astype(dtype)
    options = {"passes": 26, "mode": "nearest", "axis": min(1, x.ndim - 1), "backend": "cpu"}
    agrees(x, [0.3, -0.4, 0.2, 0.1], **options)


@pytest.mark.parametrize(
    "weights", [[0.25, -0.5, 0.25], [0.1, 0.7, 0.2], [3, 9, 2], [0.1, -1, 0.3]]
)
@pytest.mark.parametrize("passes", [1, 10, 23])
def test_scaling_keeps_the_gain_and_stays_small(weights, passes):
    f = model.Filter(np.array(weights, float), 1, passes, model.REFLECT, np.float32(0))
    s, groups = f.scaling(f.scalable), -(-passes // f.scaling(f.scalable).every)
    factor = float(s.first) * float(s.between) ** (groups - 1) * float(s.last)
    assert s.ratios[1] == 1 and abs(s.first) <= 1
    assert min(abs(s.first), 1 / abs(s.between)) >= 2.0**-model.SCALE_BITS
    np.testing.assert_allclose(factor, f.weights[1] ** passes, 1e-5)


def test_round_weights_are_scaled_only_by_a_power_of_two():
    def scalable(*weights):
        return model.Filter(np.array(weights), 1, 9, model.REFLECT, np.float32(0)).scalable

    assert scalable(1, -2, 1) and scalable(3, 10, 7)
    assert not scalable(3, -10, 7) and not scalable(-1, 0, 1)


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
        list(in_threads(work, range(1000), 2))
    count = len(begun)
    assert list(in_threads(abs, [-1, -2, -3], 2)) == [1, 2, 3]
    assert len(begun) == count < 1000
