import re
from pathlib import Path

import numpy as np
import pytest
from report.test_formats import browse
from safetensors.numpy import load_file
from support.program import ROOT, read_report

SIX_WARP = ("--device", "sim:sm100", "--kernel", "sm100-6warp", "--seqlen", 256, "--dtype", "fp16", "--inputs", "gauss")
STAGES = (ROOT / "kernels/sm100/stages.cuh").read_text().splitlines()
(SCORES,) = (f"stages.cuh:{number}" for number, line in enumerate(STAGES, 1) if "umma<kElement>(scores" in line)


def test_the_dump_holds_the_chosen_tile_of_scores(bench):
    where = ("--inspect", SCORES, "--inspect-block", 1, "--inspect-visit", 8)
    shown = bench(*SIX_WARP, *where, "--inspect-dump", "seen.st", "--dump", "all.st", "--json", "report.json").stdout
    assert f"{SCORES}, block (1, 0, 0), warp 4, after visit 8 of 8" in shown
    assert all(words in shown for words in ("umma<kElement>(scores", "columns 0 to 127", "mbarrier", "seen.st"))
    assert read_report("report.json")["results"][0]["inspection"]["status"] == "recorded"

    seen, tensors = load_file("seen.st"), load_file("all.st")
    q, k = (tensors[name].reshape(256, 64)[128:].astype(np.float32) for name in "qk")
    np.testing.assert_array_equal(seen["a"], q[:, 48:])
    np.testing.assert_array_equal(seen["b"], k[:, 48:])
    np.testing.assert_allclose(seen["d"], q @ k.T, atol=1e-4)
    np.testing.assert_array_equal(seen["tmem.0"], seen["d"])
    assert any(np.array_equal(tile, q) for name, tile in seen.items() if name.startswith("shared."))


@pytest.mark.parametrize("folder", ["kernels/sm100", "../sm90/../sm100", ROOT / "kernels/sm100"])
def test_a_file_may_be_named_by_any_path_to_it(bench, folder):
    (result,) = bench.results(*SIX_WARP, "--inspect", f"{folder}/{SCORES}")
    assert result["inspection"]["status"] == "recorded"


def test_a_stored_report_draws_the_heat_maps_and_tensor_memory(bench):
    (result,) = bench.results(*SIX_WARP, "--inspect", SCORES, "--inspect-visit", 8)
    bench("report", "last.json", "--html", "out.html")
    page = browse("out.html")
    sizes = re.findall(r'<canvas[^>]*data-shades[^>]* width="(\d+)" height="(\d+)"', page)
    assert sizes == [(str(matrix["columns"]), str(matrix["rows"])) for matrix in result["inspection"]["matrices"]]
    assert len(sizes) > 6
    assert "columns 128 to 191, lanes 0 to 127: f16 by tcgen05.st at pipeline.cuh:" in page


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (("--inspect", "stages.cuh"), "a file and a line"),
        (("--inspect", "stages.cuh:0"), "a file and a line"),
        (("--inspect", f"{SCORES}:5"), "with no column"),
        (("--inspect", "stage.cuh:1"), "did you mean stages.cuh?"),
        (("--inspect", f"sm90/{SCORES}"), "no code from sm90/stages.cuh"),
        (("--inspect-visit", 2), "needs --inspect"),
        (("--inspect", SCORES, "--inspect-block", "1,2,3,4"), "X,Y,Z"),
        (("--inspect", SCORES, "--inspect-dump", "last.json"), "last.json"),
        (("--inspect", "stages.cuh:1"), "the nearest that it has"),
        (("--inspect", "<b>.cu:1"), "no code from <b>.cu, but from"),
        (("--inspect", SCORES, "--inspect-visit", 9), "at most 8 times"),
    ],
)
def test_a_place_that_cannot_be_inspected_is_bad_input(bench, flags, says):
    run = bench(*SIX_WARP, *flags, "--json", "last.json", "--html", "out.html", status=2)
    assert says in run.stdout + run.stderr
    assert not Path("out.html").exists() or "<b>.cu" not in Path("out.html").read_text()
