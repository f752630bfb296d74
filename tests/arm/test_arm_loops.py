"""What the compiler made of the inner loops."""

import pytest
from emulated import BUILD

from bench.arm_loops import BLOCKWISE_TILES, CORES, DENSE_TILES, inner_loop, share_of_peak, spills


@pytest.mark.parametrize("tile", DENSE_TILES + BLOCKWISE_TILES, ids=lambda tile: tile.title)
def test_nothing_is_spilled(tile):
    assert spills(inner_loop(BUILD, tile)) == []


@pytest.mark.parametrize(
    ("tile", "core"),
    [
        pytest.param(tile, core, id=f"{tile.title}, {core}")
        for tile in DENSE_TILES
        for core in ("cortex-a76", "neoverse-n1", "neoverse-n2")
        if tile.product not in CORES[core]
    ],
)
def test_dense_products_reach_85_percent_of_the_peak(tile, core):
    assert share_of_peak(inner_loop(BUILD, tile), tile, core) >= 0.85
