"""Broken copies of the real kernels, on the simulator."""

import shlex

import pytest
from planted_faults import FAULTS, FLAT, MASKING, PREFILL, run


@pytest.mark.parametrize("flags", sorted({fault.flags for fault in FAULTS}))
def test_the_sound_kernel_passes(flags):
    result = run({}, flags)
    assert result["status"] == "pass", result["reason"]


def test_no_scale_makes_a_sound_kernel_fail():
    for scale in (4e-5, 0.02, 8):
        result = run({}, f"{PREFILL} --sq 1024 --sk 128 --scale {scale}")
        assert result["status"] == "pass", result["reason"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_the_fault_fails_and_is_named(fault):
    result = run(fault.edits, fault.flags)
    assert result["status"] == "fail", result["reason"]
    assert result["check"]["diagnosis"]["cause"] == fault.cause, result["check"]["diagnosis"]


def test_one_warps_rows_and_the_tile_are_named():
    one_warp = MASKING + " if (run.key == 128 && warp_ == 1) Mask<QuadLayout>{0, 0}.apply(scores_, 128);"
    diagnosis = run({MASKING: one_warp}, f"{PREFILL} --sq 192 --sk 389 --inputs gauss")["check"]["diagnosis"]
    assert "rows 16-31 of every 64 (a warp's)" in diagnosis["where"]
    assert "tile 1 (keys 128-255)" in diagnosis["explanation"]


def test_a_declaration_excuses_what_it_names_and_is_in_the_repro():
    fault = next(fault for fault in FAULTS if fault.cause == "reads-unused")
    assert run(fault.edits, f"{fault.flags} --declare prescaled-q")["status"] == "fail"
    result = run(fault.edits, f"{fault.flags} --declare reads-unseen-keys")
    assert result["status"] == "pass"
    assert "--declare reads-unseen-keys" in result["repro"]


def test_shrink_finds_the_first_key_of_the_broken_tile():
    edits = next(fault.edits for fault in FAULTS if fault.cause == "tile-dropped")
    result = run(edits, f"{FLAT} --batch 2 --heads 2 --mask causal --shrink")
    words = shlex.split(result["shrunk"])
    assert words[words.index("--sk") + 1] == "129"
    assert not {"--batch", "--heads", "--mask", "--sq"} & set(words)
