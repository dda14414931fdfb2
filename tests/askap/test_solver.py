"""The public functions on the default back end: the CPU, or the GPU where there is one."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import compilations

from study import askap
from study.gpu.prepared import Prepared

GOOD = {"rows": [0, 2], "cols": [1, 3], "stamps": [1, 0], "table": np.ones((2, 2, 2))}


def test_a_case_worked_by_hand():
    table = [[[1, 2j], [3, 4]]]
    image = askap.grid([1j, 2], [0, 1], [0, 1], [0, 0], table, shape=(3, 4))
    assert image.tolist() == [[1j, -2, 0, 0], [3j, 2 + 4j, 4j, 0], [0, 6, 8, 0]]
    assert askap.degrid(image, [0], [0], [0], table).tolist() == [8 + 22j]  # no conjugate


@settings(max_examples=40)
@given(st.integers(1, 1500), st.integers(1, 70), st.integers(0, 200), st.integers(0, 200))
def test_any_count_stamp_and_image(errors, count, size, taller, wider):
    assert errors(count, size, (size + taller, size + wider), backend="auto").max() < 5e-6


@pytest.mark.parametrize("size", [4, 33, 129])
def test_double_precision(errors, size):
    assert errors(1100, size, (200, 301), dtype=np.complex128, backend="auto").max() < 1e-13


def test_clustered_samples(errors):
    assert errors(20_000, 9, (300, 300), spread=3, backend="auto").max() < 5e-6


def test_a_million_equal_terms_keep_their_accuracy():
    zeros, table = np.zeros(10**6, int), np.full((1, 2, 2), 0.1, np.complex64)
    image = askap.grid(np.ones(10**6, np.complex64), zeros, zeros, zeros, table, shape=(2, 2))
    assert image == pytest.approx(np.full((2, 2), 1e5), rel=1e-4)


def test_degridding_is_the_adjoint_of_gridding(inputs):
    values, image, (*samples, table) = inputs(3000, 12, (90, 150), dtype=np.complex128)
    gridded = askap.grid(values, *samples, table, shape=image.shape)
    degridded = askap.degrid(image, *samples, table.conj())
    assert np.vdot(gridded, image) == pytest.approx(np.vdot(values, degridded), rel=1e-12)


def test_nan_reaches_only_what_its_stamp_covers():
    where = ([1, 4], [1, 4], [0, 0], np.ones((1, 2, 2), np.complex64))
    image = askap.grid(np.float32([np.nan, 1]), *where, shape=(8, 8))
    assert np.argwhere(np.isnan(image)).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]
    assert np.isnan(askap.degrid(image, *where)).tolist() == [True, False]


def test_no_samples():
    table = np.ones((1, 2, 2), np.complex64)
    assert askap.grid([], [], [], [], table, shape=(2, 3)).tolist() == [[0] * 3] * 2
    assert askap.degrid(np.ones((2, 3)), [], [], [], table).shape == (0,)


@pytest.mark.parametrize(
    ("data", "table", "result"),
    [("f4", "f4", "c8"), (">c8", "c8", "c8"), ("c8", "f8", "c16"), ("i8", "c8", "c16")],
)
def test_precision_follows_numpy(data, table, result):
    image = askap.grid(np.ones(1, data), [0], [0], [0], np.ones((1, 1, 1), table), shape=(1, 1))
    assert image.dtype == result and image[0, 0] == 1


def test_views_and_narrow_indices_are_accepted_and_left_alone(inputs):
    values, image, (rows, cols, stamps, table) = inputs(50, 100, (255, 255))
    expected = askap.degrid(image, rows, cols, stamps, table)
    awkward = (
        np.asfortranarray(image),
        rows.astype(np.uint8),
        np.repeat(cols, 2)[::2],
        stamps.astype(np.uint64),
        np.asfortranarray(table),
    )
    before = [each.copy() for each in awkward]
    assert np.array_equal(askap.degrid(*awkward), expected)
    assert all(map(np.array_equal, awkward, before))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"rows": [0, 3]}, ValueError, r"rows\[1\] = 3 puts a stamp outside the image"),
        ({"cols": [-1, 0]}, ValueError, r"cols\[0\] = -1"),
        ({"cols": [0, 4]}, ValueError, r"cols\[1\] = 4 .* 0 to 3"),
        ({"rows": [0, 2**32]}, ValueError, r"rows\[1\] = 4294967296"),
        ({"stamps": [2, 0]}, ValueError, r"stamps\[0\] = 2 is not in the table"),
        ({"stamps": [0, -1]}, ValueError, r"stamps\[1\] = -1"),
        ({"cols": [0]}, ValueError, "rows has 2, cols has 1"),
        ({"rows": [0.0, 1.5]}, TypeError, "rows must hold integers"),
        ({"rows": [[0, 1]]}, ValueError, "rows must be 1-dimensional"),
        ({"table": np.ones((2, 2))}, ValueError, "table must be 3-dimensional"),
        ({"table": np.ones((2, 2, 1))}, ValueError, r"table must have shape \(S, K, K\)"),
        ({"table": np.ones((2, 5, 5))}, ValueError, "table's .* do not fit"),
        ({"variant": "fastest"}, ValueError, "variant"),
        ({"backend": "opencl"}, ValueError, "backend"),
    ],
)
def test_bad_input_is_refused_before_any_launch(monkeypatch, change, error, message):
    monkeypatch.setattr(Prepared, "__call__", pytest.fail)
    with pytest.raises(error, match=message):
        askap.grid([1, 2], **GOOD | change, shape=(4, 5))
    with pytest.raises(error, match=message):
        askap.degrid(np.ones((4, 5)), **GOOD | change)


@pytest.mark.parametrize(
    ("values", "shape", "error", "message"),
    [
        ([1], (4, 5), ValueError, "values has 1, rows has 2"),
        (["a", "b"], (4, 5), TypeError, "values must hold numbers"),
        ([1, 2], 4, ValueError, "shape"),
        ([1, 2], (4, 5.0), TypeError, "shape"),
        ([1, 2], (0, 5), ValueError, "shape"),
        ([1, 2], (10**7, 10**7), MemoryError, "bytes"),
    ],
)
def test_bad_values_and_shapes(values, shape, error, message):
    with pytest.raises(error, match=message):
        askap.grid(values, **GOOD, shape=shape)


def test_new_sizes_compile_nothing(errors):
    def solve(more):
        for count, size, side in ((20, 5, 40), (20_000, 5, 300), (20_000, 33, 300)):
            errors(count + more, size + more, (side + more, side), stamps=5 + more, backend="auto")

    solve(0)
    with compilations() as found:
        solve(3)
    assert not found


def test_a_call_like_an_earlier_one_still_has_its_indices_tested(inputs):
    values, image, where = inputs(50, 3, (9, 9))
    for solve in (partial(askap.grid, values, shape=(9, 9)), partial(askap.degrid, image)):
        where[0][7] = 6
        right = solve(*where)
        where[0][7] = 7
        with pytest.raises(ValueError, match=r"rows\[7\] = 7"):
            solve(*where)
        where[0][7] = 6
        assert np.array_equal(solve(*where), right)


def test_an_image_wider_than_a_band(errors):
    assert errors(9000, 11, (19, 70_001), backend="cpu").max() < 1e-6
