"""What makes a small call cheap: routes, mailboxes, parcels and prepared divisors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from study import gpu
from study.gpu import replays, routes
from study.gpu.bus import mailbox, parcel, windows
from study.gpu.division import LARGEST_DIVIDEND, divisor, quotient


@given(st.integers(1, 2**31), st.integers(0, LARGEST_DIVIDEND))
def test_quotients_are_exact(by, dividend):
    for each in (dividend, max(0, dividend // by * by - 1), LARGEST_DIVIDEND):
        assert quotient(each, divisor(by)) == each // by


def test_a_route_serves_only_calls_like_its_own():
    known, x = routes.Routes(), np.ones((2, 3))
    known.keep(len, [x], ("cpu", None))
    assert known.find([np.zeros((2, 3))], ("cpu", None)) is len
    unlike = [x.tolist(), x[:1], x.astype("f"), x.astype(">d"), x.copy("F"), np.ma.array(x)]
    assert not any(known.find([each], ("cpu", None)) for each in unlike)
    assert not any(known.find([x], ("cpu", option)) for option in ("other", []))
    with gpu.limited(multiprocessors=1):
        assert known.find([x], ("cpu", None)) is None


def test_the_oldest_route_is_forgotten():
    known = routes.Routes()
    for size in range(routes.MOST_ROUTES + 1):
        known.keep(len, [np.ones(size)], ("cpu",))
    assert [known.find([np.ones(size)], ("cpu",)) for size in (0, 1)] == [None, len]


@pytest.mark.kernels
def test_a_mailbox_is_lent_to_one_call_and_keeps_only_small_scratch():
    boxes = mailbox.Mailboxes()
    one, other = boxes.take(0), boxes.take(0)
    boxes.give_back(0, one)
    assert one is not other and boxes.take(0) is one
    assert one.scratch("a", 9) is one.scratch("a", 5) is not one.scratch("b", 5)
    large = mailbox.MOST_KEPT_BYTES + 1
    assert one.scratch("a", large).size == large and one.scratch("a", 5).size == 9
    boxes.give_back(0, one)
    mailbox.Mailboxes.forget()
    assert boxes.take(0) is not one


@pytest.mark.gpu
def test_arrays_of_every_size_and_place_arrive_with_their_types():
    sizes = (0, 3, parcel.SMALL_BYTES // 8 - 1, 70_001, 3_000_001)
    arrays = [np.arange(size) for size in sizes]
    arrays += [np.arange(12, dtype=">i2").reshape(3, 4).T, gpu.xp().arange(9)[::2]]
    dtypes = [np.dtype(code) for code in "fDifFdi"]
    for array, dtype, sent in zip(arrays, dtypes, parcel.send(arrays, dtypes), strict=True):
        assert gpu.is_device_array(sent) and sent.dtype == dtype and sent.flags.c_contiguous
        assert np.array_equal(windows.download(sent), gpu.to_host(array))


@pytest.mark.gpu
def test_a_courier_follows_changes_of_value_shape_and_type():
    courier, rng = parcel.Courier(), np.random.default_rng(0)
    for size, code in [(5, "f"), (5, "f"), (5, "d"), (30_000, "d"), (30_000, "d"), (70_001, "d")]:
        arrays, dtypes = [rng.random(size), np.arange(3)], [np.dtype(code)] * 2
        sent = courier.send(arrays, dtypes)
        for array, back in zip(arrays, windows.fetching(sent)(), strict=True):
            assert back.dtype == code and np.array_equal(back, array.astype(code))


@pytest.mark.gpu
def test_arrays_of_every_size_and_place_are_fetched_together():
    arrays = [np.arange(size) for size in (0, 3, 70_001, 3_000_001, 5)]
    fetched = windows.fetching([*map(gpu.to_device, arrays[:-1]), arrays[-1]])()
    windows.fetching([gpu.xp().zeros(70_004, int)])()  # which uses the same window
    assert all(
        type(b) is np.ndarray and np.array_equal(a, b) for a, b in zip(arrays, fetched, strict=True)
    )


@pytest.mark.gpu
def test_a_replay_writes_only_where_the_work_would():
    known, made, (one, other) = replays.Replays(), [], gpu.xp().zeros((2, 4))

    def add_to(counts):
        known.run(lambda: made.append(gpu.xp().add(counts, 1, out=counts)), "add", counts)

    for _ in range(replays.PATIENCE + 5):
        add_to(one)
    assert len(made) == replays.PATIENCE + 1
    add_to(other)
    assert one.tolist() == 4 * [replays.PATIENCE + 5] and other.tolist() == 4 * [1]
