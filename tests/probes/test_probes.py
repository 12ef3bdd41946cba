import json

import pytest
from check.planted_faults import plant

SIX_WARP = ("--device", "sim:sm100", "--kernel", "sm100-6warp", "--hd", 128, "--sq", 128, "--sk", 512)
PROBS_ARRIVALS = "probs_full_.barrier().init(PipelineLayout::kSoftmaxWarps * kWarpThreads)"
PAIRS = "pairs[i] = probs[(column + i) / 4][i % 4]"


def test_all_probes_pass(bench):
    results = bench.results("probe", "--device", "sim:sm100")
    assert [result["id"] for result in results] == [
        line.split()[0] for line in bench("list", "probes").stdout.splitlines()
    ]
    assert {result["status"] for result in results} == {"pass"}
    rough = {result["id"] for result in results if result["check"]["cosine"] < 0.9999}
    assert rough == {"fp8", "fp8-half-atom", "block-scales"}  # whose P is e4m3


def test_probes_need_blackwell(bench):
    (result,) = bench.results("probe", "qk", "--device", "sim:sm90", status=3)
    assert "sim:sm100" in result["reason"]


@pytest.mark.parametrize(
    ("edits", "kinds"),
    [
        pytest.param(
            {PROBS_ARRIVALS: "probs_full_.barrier().init(PipelineLayout::kSoftmaxWarps)"},
            {"barrier-misuse", "race"},
            id="a count of warps where threads arrive",
        ),
        pytest.param(
            {PROBS_ARRIVALS: "probs_full_.barrier().init(5 * kWarpThreads)"},
            {"deadlock"},
            id="the TMA warp counted in a barrier that it never joins",
        ),
        pytest.param(
            {"      values.wait_empty();\n": ""},
            {"barrier-misuse", "race"},
            id="V reloaded before its wait",
        ),
        pytest.param(
            {"umma_commit(values.empty());": "values.empty().arrive();"},
            {"race"},
            id="V reloaded while an MMA reads it",
        ),
    ],
)
def test_a_finding_names_the_mistake(bench, tmp_path, edits, kinds):
    plant(edits, tmp_path / "edited")
    (result,) = bench.results(*SIX_WARP, "--inputs", "gauss", "--kernel-dir", tmp_path / "edited", status=1)
    assert result["findings"][0]["kind"] in kinds
    assert result["findings"][0]["file"].startswith("sm100/")


@pytest.mark.parametrize(
    ("edits", "probe", "reason"),
    [
        pytest.param(
            {"kProbsColumn = kScoresColumn + kUmmaKeys;": "kProbsColumn = kScoresColumn + kUmmaKeys / 2;"},
            "tmem-layout",
            "S (",
            id="P over S",
        ),
        pytest.param(
            {"kOutputColumn = kProbsColumn + kUmmaKeys / 2;": "kOutputColumn = kScoresColumn;"},
            "tmem-layout",
            "S (",
            id="O over S",
        ),
        pytest.param(
            {"kOperands.v_transposed ? Major::kK : Major::kMn": "Major::kK"},
            "identity-softmax",
            "B transposed",
            id="V described as K-major",
        ),
        pytest.param(
            {PAIRS: "pairs[i] = probs[(column + i) / 8][i / 2 % 4] >> i % 2 * 16 & 0xffff"},
            "two-mma",
            "A unpacked",
            id="P unpacked",
        ),
        pytest.param(
            {"to + kP.offset(row, column)": "to + row * Panels::kRowBytes + kP.column_offset(column)"},
            "smem-p",
            "swizzle missing",
            id="P without its swizzle",
        ),
        pytest.param(
            {"kP.offset(row, column)": "kP.offset(row, column ^ 64)"},
            "smem-p",
            "0-63 hold 64-127",
            id="P's panels swapped",
        ),
    ],
)
def test_a_probe_names_the_mistake(bench, tmp_path, edits, probe, reason):
    plant(edits, tmp_path / "edited")
    flags = ("--device", "sim:sm100", "--kernel-dir", tmp_path / "edited", "--json", "report.json")
    run = bench("probe", probe, *flags, status=1)
    assert f"The first stage that breaks is {probe}." in run.stdout
    assert reason in json.loads((tmp_path / "report.json").read_text())["results"][0]["reason"]


def test_tmem_layout_prints_the_columns_of_an_edited_copy(bench, tmp_path):
    plant({"kScoresColumn = 0;": "kScoresColumn = 32;"}, tmp_path / "edited")
    run = bench("probe", "tmem-layout", "--device", "sim:sm100", "--kernel-dir", tmp_path / "edited")
    assert "S 32-159 (fp32), P 160-223 (packed pairs), O 224-351 (fp32)" in run.stdout
    assert run.stderr.count("that this program was built with") == 1 and "abi/sm100.hpp" in run.stderr


def test_decode_descriptor(bench):
    assert "1024 bytes" in bench("decode-descriptor", "0x4000'4040'0400'0040").stdout
    assert "bf16" in bench("decode-descriptor", "0x08210490").stdout
    wgmma_bits = "0x4000004004000040"
    assert "Not usable" in bench("decode-descriptor", wgmma_bits, status=1).stdout
    bench("decode-descriptor", wgmma_bits, "--as", "wgmma")
    assert "not a descriptor" in bench("decode-descriptor", "0xg", status=2).stderr
