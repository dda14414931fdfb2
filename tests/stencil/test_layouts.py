"""What the kernels take for granted of the layouts that they are given, on any card."""

import math
from itertools import chain, starmap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.gpu import Device
from study.stencil import layouts
from study.stencil.kernels import ghosts, tiled
from study.stencil.layouts import Bands, Grid, Strips, Tiles

CARDS = [
    Device("large", (9, 0), 132, 2e9, 128, 64, 227 << 10, 50 << 20, 80 << 30, 4e12, True),
    Device("small", (7, 5), 14, 1.5e9, 64, 2, 48 << 10, 1 << 20, 4 << 30, 2e11, True),
    Device("apart", (8, 6), 84, 1.7e9, 128, 2, 99 << 10, 6 << 20, 24 << 30, 9e11, False),
]
SIDES = st.integers(2, 60) | st.integers(2, 1500) | st.integers(2, 300_000)


@pytest.mark.parametrize(
    "bands", sorted({*starmap(Bands, chain(*layouts.BANDS.values()))}), ids=str
)
def test_every_ghost_has_a_thread_and_a_post(bands):
    assert bands.warps <= bands.most_warps and bands.tall <= ghosts.WIDE
    assert ghosts.ghosts_each(bands.rows, bands.warps) <= ghosts.ghosts_each(*bands[:2]) <= 2


@given(st.builds(Grid, SIDES, SIDES, st.sampled_from([4, 8]), st.sampled_from(CARDS)))
def test_the_default_fits_the_card(grid):
    variant, device = layouts.default_variant(grid), grid.device
    layout = layouts.choose(variant, grid)
    if isinstance(layout, Tiles):
        threads, cells = layout.threads(grid)
        assert threads <= tiled.MOST_THREADS and threads * cells >= layout.held(grid)
        assert 2 * cells * tiled.MOST_THREADS * grid.itemsize < device.shared_per_block
        if variant == "resident" and layout.blocks(grid) > 1:
            assert device.cooperative and layout.blocks(grid) <= device.multiprocessors
            assert layout.depth <= min(layout.tall, layout.wide)
    elif isinstance(layout, Bands):
        assert device.cooperative and math.prod(layout.blocks(grid)) <= device.multiprocessors
    elif isinstance(layout, Strips):
        assert layout.blocks(grid)[1] < 1 << 16
    else:
        assert variant == "single"
