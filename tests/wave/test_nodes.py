import numpy as np
import pytest

from study.wave import nodes
from study.wave.model import Basin


def weights(among, z):
    table = np.empty((len(z), among.size))
    for height, row in zip(z, table, strict=True):
        nodes.weigh(among, height, nodes.chebyshev(among.size), row)
    return table


@pytest.mark.parametrize(("digits", "tolerance"), [(nodes.FULL, 2e-14), (nodes.HALF, 1e-7)])
@pytest.mark.parametrize("bed", [1, 1.3, np.inf])
def test_no_mode_is_far_off_over_any_range(bed, digits, tolerance):
    for span in np.geomspace(1e-4, 1e6, 31):
        basin = Basin(2, 1, np.pi, 1.0, bed * span)
        among = nodes.between(basin, -span, 0.0, digits)
        z = -np.r_[np.linspace(0, span, 30), np.geomspace(min(span, 1) / 30, span, 30)]
        table, heights = weights(among, z), np.r_[0, nodes.heights(among), z]
        for k in np.geomspace(min(0.1, 0.1 / span), basin.highest, 40):
            exact = np.exp(k * heights) + np.exp(-k * (heights + 2 * basin.depth))
            top, known, wanted = np.split(exact, [1, 1 + among.size])
            assert abs(table @ known - wanted).max() < tolerance * top, (span, k)


def test_the_count_grows_slowly():
    deep = Basin(64, 64, 1.0, 1.0, np.inf)
    sizes = [
        nodes.between(deep, -span, 0.0, nodes.FULL).size for span in (0.0, 10.0, 100.0, 1000.0)
    ]
    assert sizes[0] == 1 and sizes[1] < 32 and sizes[3] < 3 * sizes[1]


def test_there_are_none_where_the_top_would_swamp_the_rest():
    basin, double = Basin(64, 64, 1.0, 1.0, 9.0), np.dtype(float)
    assert nodes.for_levels(basin, -9.0, 0.4, double).size
    assert not nodes.for_levels(basin, -9.0, 3.0, double).size
