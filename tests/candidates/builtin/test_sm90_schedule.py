import pytest

LENGTH, HD, SUBTILE_ROWS, TILE_N = 576, 64, 64, 64


@pytest.mark.parametrize(("window", "tile_m", "cluster"), [(100, 192, 1), (1, 256, 1), (128, 128, 2)])
def test_a_subtile_multiplies_only_the_kv_tiles_that_its_window_touches(bench, window, tile_m, cluster):
    (result,) = bench.results(
        *("--device", "sim:sm90", "--kernel", "sm90-prefill", "--hd", HD, "--seqlen", LENGTH, "--causal"),
        *("--window", window, "--tile-m", tile_m, "--tile-n", TILE_N, "--splits", 1, "--inputs", "gauss,needles"),
        *("--tuning", f"cluster={cluster}", "--tuning", "sms=2", "--schedules", 2),
    )
    kv_tiles = sum(
        len({key // TILE_N for key in range(max(first - window + 1, 0), first + SUBTILE_ROWS)})
        for first in range(0, LENGTH, SUBTILE_ROWS)
    )
    assert result["counters"]["mma_flops"] == kv_tiles * SUBTILE_ROWS * TILE_N * 4 * HD
