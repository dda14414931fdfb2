import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import ndimage

from study import filtering, gpu
from study.filtering.model import MODES


def scipy_passes(x, weights, passes=1, **options):
    x = np.asarray(x, np.float64)
    for _ in range(passes):
        x = ndimage.correlate1d(x, np.asarray(weights, np.float64), **options)
    return x


@pytest.fixture(scope="session")
def agrees():
    """Asserts that `correlate` equals SciPy, to the rounding of the result's type."""

    def check(x, weights, *, passes=1, axis=-1, mode="reflect", cval=0.0, origin=0, **how):
        meaning = {"passes": passes, "axis": axis, "mode": mode, "cval": cval, "origin": origin}
        result = filtering.correlate(x, weights, **meaning, **how)
        assert gpu.is_device_array(result) == gpu.is_device_array(x)
        x, values = gpu.to_host(x), gpu.to_host(result)
        assert values.shape == x.shape
        size = max(abs(cval), np.max(abs(x.astype(float)), where=np.isfinite(x), initial=0))
        gain = max(1, np.sum(np.abs(weights))) ** passes
        slack = 4 * np.finfo(values.dtype).eps * (passes + len(weights) ** 0.5) * size * gain
        np.testing.assert_allclose(values, scipy_passes(x, weights, **meaning), 0, slack)
        return result

    return check


@pytest.fixture(scope="session")
def requests():
    """A strategy for (x, weights, options), with the signal's axis up to this long."""

    @st.composite
    def request(draw, longest, most_passes=12, dtypes=("float32", "float64"), taps=None):
        rng = np.random.default_rng(draw(st.integers(0, 1 << 30)))
        shape = draw(st.lists(st.sampled_from([1, 2, 3, 17, 70]), max_size=2))
        axis = draw(st.integers(0, len(shape)))
        most = max(9, longest // int(np.prod(shape)))
        shape.insert(axis, draw(st.integers(1, 9) | st.integers(1, most)))
        taps = draw(st.sampled_from(taps) if taps else st.integers(1, 9) | st.integers(10, 70))
        weights = rng.uniform(draw(st.sampled_from([0.1, -1])), 1, taps)
        if draw(st.booleans()):
            weights = weights + weights[::-1]
        options = {
            "passes": draw(st.integers(0, 3) | st.integers(1, most_passes)),
            "axis": axis - len(shape) * draw(st.booleans()),
            "mode": draw(st.sampled_from(MODES)),
            "cval": draw(st.sampled_from([0.0, -2.5])),
            "origin": draw(st.just(0) | st.integers(-(taps // 2), (taps - 1) // 2)),
        }
        x = rng.standard_normal(shape).astype(draw(st.sampled_from(dtypes)))
        return x, weights / abs(weights).sum(), options

    return request
