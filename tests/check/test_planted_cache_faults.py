"""A wrong scale, a swapped nibble and a misplaced row of scales, each planted in the Blackwell kernels' source."""

import pytest
from planted_faults import run

LATENT = "--kernel sm100-latent --hd 512 --heads 16 --kv-heads 1 --shared-kv --sk 200 --topk 64 --page-size 16"
V4 = f"{LATENT} --kv-dtype deepseek-v4"
V41 = f"{LATENT} --kv-dtype deepseek-v4.1 --extra-sk 100 --extra-topk 64 --extra-kv-dtype deepseek-v4.1-fp4"
NVFP4 = "--kernel sm100-latent --hd 128 --heads 8 --kv-heads 1 --sk 200 --kv-dtype nvfp4"
MXFP8 = "--kernel sm100-mxfp8 --hd 128 --sq 200 --sk 256 --dtype mxfp8"

WIDE_BLOCKS = {"return column / kPacking.block_columns *": "return column / 2 / kPacking.block_columns *"}
SWAPPED = {"nibbles = byte | byte << 12": "nibbles = byte >> 4 | byte << 16"}
ONE_SCALE_ROW = {" + place * kPacking.scale_row_bytes": ""}
ONE_ROW_IN_A_TILE = {"scales_ = pages.scales + u64{key} *": "scales_ = pages.scales + u64{key / 64 * 64} *"}
ONE_SCALE_ID = {"Major::kK, step % Mx::kTileBlocks)": "Major::kK, 0)"}
ONE_SCALE_TILE = {"range.kv_head, tile * kMx.qk_tiles())": "range.kv_head, 0)"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "edits", "cause", "words"),
    [
        (V4, WIDE_BLOCKS, "block-scale-wrong", "twice as wide"),
        (V4, ONE_SCALE_ROW, "scale-row-misplaced", "the first key of its page"),
        (V41, SWAPPED, "nibbles-swapped", "in the second cache"),
        (NVFP4, SWAPPED, "nibbles-swapped", "low nibble"),
        (NVFP4, WIDE_BLOCKS, "block-scale-wrong", "twice as wide"),
        (NVFP4, ONE_ROW_IN_A_TILE, "scale-row-misplaced", "its tile of 64"),
        (MXFP8, ONE_SCALE_ID, "block-scale-wrong", "in Q and K"),
        (MXFP8, ONE_SCALE_TILE, "block-scale-wrong", "in K"),
    ],
    ids=["v4 scale", "v4 row", "v4.1 nibbles", "nvfp4 nibbles", "nvfp4 scale", "nvfp4 row", "mxfp8 id", "mxfp8 tile"],
)
def test_a_planted_fault_fails_and_is_named(flags, edits, cause, words):
    diagnosis = run(edits, flags, "sim:sm100")["check"]["diagnosis"]
    assert diagnosis["cause"] == cause and words in diagnosis["explanation"], diagnosis
