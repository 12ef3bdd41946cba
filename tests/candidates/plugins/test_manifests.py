"""`--kernel mine.json`, `new` and `export`."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support.program import QUICK, statuses

SMALL = (*QUICK, "--sq", 5, "--sk", 9, "--heads", 2, "--batch", 2)
SOURCE = Path("mine/mine.cu")


@pytest.fixture
def manifest(bench):
    """Writes the starter kernel, and gives a function that changes keys of its manifest."""
    bench("new", "mine")
    original = json.loads(re.sub(r"//.*", "", Path("mine/mine.json").read_text()))

    def change(path="mine/mine.json", **keys):
        Path(path).write_text(json.dumps(original | keys))
        return path

    return change


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("device", ["sim:sm80", "sim:sm100"])
def test_the_starter_passes_all_that_it_declares(bench, manifest, device):
    shapes = ("--sq", "3,20", "--sk", 9, "--heads", 4, "--kv-heads", 2, "--hd", 40, "--hdv", 72, "--dtype", "bf16,fp16")
    results = bench.results("--kernel", manifest(), "--device", device, *shapes, "--mask", "causal,causal-top-left")
    assert statuses(results) == ["pass"] * 8


def test_what_is_not_declared_is_unsupported(bench, manifest):
    path = manifest(requires=["sk % 3 == 0"], tuning={"warps": [4.0, 1, 2, 8], "unused": "4k"})
    assert "unused=4096 warps=4" in bench("--kernel", path, *QUICK, "--sk", 9, "--dry-run").stdout
    for flags, reason in [
        (("--softcap", 30), "supports softcap"),
        (("--sk", 10), "requires sk % 3 == 0"),
        (("--sk", 9, "--tuning", "warps=3"), "warps of 4,1,2,8, not 3"),
    ]:
        assert reason in bench.results("--kernel", path, *QUICK, *flags, status=3)[0]["reason"]


def test_own_names_hide_built_in_ones(bench, manifest):
    path = manifest(let={"pages": "sk + topk"}, tuning={"warps": 4, "topk": 2}, requires="pages == 11")
    assert "unsupported" not in bench("--kernel", path, *SMALL, "--dry-run").stdout


def test_layouts_and_the_base_of_the_lse_are_translated(bench, manifest):
    layouts = {"q": "bhsd", "k": "sbhd", "v": "hbsd", "o": "bhsd", "lse": "bsh"}
    assert statuses(bench.results("--kernel", manifest(layouts=layouts), *SMALL)) == ["pass"]

    edit(SOURCE, "= maximum + logf(sum)", "= (maximum + logf(sum)) * 1.442695041f")
    kernels = [manifest(f"mine/base-{base}.json", lse=base) for base in ("e", 2, "none")]
    results = bench.results("--kernel", ",".join(kernels), *SMALL, status=1)
    assert statuses(results) == ["fail", "pass", "pass"]
    assert [bool(result["notes"]) for result in results] == [False, False, True]


def test_the_padding_of_a_copys_rows_is_there_to_the_end_and_is_nan_unless_declared(bench, manifest):
    past_the_keys = "widen(*p.v.row(batch, p.sk, kv_head))"
    edit(SOURCE, "= maximum + logf(sum)", f"= maximum + logf(sum) + 0 * {past_the_keys}")
    reader = ("--kernel", manifest(layouts={"v": "bhds"}), *SMALL, "--hdv", 1)
    (undeclared,) = bench.results(*reader, status=1)
    assert undeclared["status"] == "fail" and [finding["kind"] for finding in undeclared["findings"]] == ["non-finite"]
    assert statuses(bench.results(*reader, "--declare", "reads-unseen-keys")) == ["pass"]
    declaring = manifest(layouts={"v": "bhds"}, declare="reads-unseen-keys")
    assert statuses(bench.results("--kernel", declaring, *SMALL, "--hdv", 1)) == ["pass"]


def test_own_axes_sweep_beside_a_built_in_kernel(bench, manifest):
    results = bench.results("--kernel", f"{manifest()},sm80-attention", "--tuning", "warps=1,2", *SMALL)
    assert [result["id"].split(".", 1)[1] for result in results] == ["mine.warps1", "mine.warps2", "sm80-attention"]
    assert "did you mean 'warps'" in bench("--kernel", manifest(), "--tuning", "warp=1", status=2).stderr


def test_launches_have_conditions_and_arguments_may_lie_in_global_memory(bench, manifest):
    params = json.loads(Path(manifest()).read_text())["args"][0]
    edit(SOURCE, "attention(const Params p) {", "attention(const Params* at, float* sinks) { const Params p = *at;")
    edit(SOURCE, "query >= p.sq", "query >= p.sq || sinks != nullptr")
    path = manifest(
        let={"rows": "sq * short", "short": "sq < 9"},
        args=[{"address_of": params}, {"buffer": "sinks"}],
        launches=[{"if": "rows > 0"}, {"if": "false", "entry": "absent", "grid": "1 / 0"}],
    )
    assert statuses(bench.results("--kernel", path, *QUICK, "--sk", 9, "--sq", "5,9")) == ["pass", "unsupported"]


def test_an_edited_include_recompiles_and_an_error_has_its_line(bench, manifest):
    header = Path("mine/parts/gain.cuh")
    header.parent.mkdir()
    Path("mine/parts/all.cuh").write_text('#include "ptx/warp.cuh"\n#include "gain.cuh"\n')
    edit(SOURCE, "using Element", '#include "parts/all.cuh"\nusing Element')
    edit(SOURCE, "output[i] / sum", "kGain * output[i] / sum")
    for gain, status in [("1.0f", "pass"), ("1.5f", "fail"), ("oops", "error")]:
        header.write_text(f"\nconstexpr float kGain = {gain};\n")
        (result,) = bench.results("--kernel", manifest(), *SMALL, status=int(status != "pass"))
        assert result["status"] == status
    assert "gain.cuh(2)" in result["reason"]


def test_a_stray_write_costs_one_result_whose_repro_works_anywhere(bench, manifest, tmp_path):
    edit(SOURCE, "column < p.hdv)\n      p.o.row", "column <= p.hdv)\n      p.o.row")
    Path("mine/sweep.json").write_text('{"kernel": ["new=mine.json", "sm80-attention"]}')
    folder = Path("mine").rename("lr=3, é")
    results = bench.results(folder / "sweep.json", *QUICK, "--sk", 9, status=1)
    assert [(result["kernel"], result["status"]) for result in results] == [
        ("new", "fault"),
        ("sm80-attention", "pass"),
    ]
    assert results[0]["findings"][0]["file"] == str(folder.resolve() / "mine.cu")
    assert "new  " in bench(*shlex.split(results[0]["repro"])[1:], cwd=tmp_path.parent, status=1).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": "ceil_div(sq, wraps)"}, "grid: in \"ceil_div(sq, wraps)\": there is no name 'wraps'"),
        ({"grid": "sq - 1"}, "(for b1-h1-kv1-sq1-sk128-hd64-bf16)"),
        ({"defines": {"T": "half_t"}}, "write text in quotes"),
        ({"let": {"a": "b", "b": "a"}, "block": "a"}, "a -> b -> a"),
        ({"let": {"warps": 1}}, "the name 'warps' is defined twice"),
        ({"supports": ["casual"]}, "did you mean 'causal'?"),
        ({"layouts": "bhd"}, "the letters of 'bshd'"),
        ({"suports": []}, "did you mean 'supports'?"),
        ({"schema": 2}, "needs a newer fmha-bench"),
    ],
)
def test_a_bad_manifest_is_refused_before_anything_runs(bench, manifest, keys, message):
    assert message in bench("--kernel", manifest(**keys), *QUICK, status=2).stderr


def test_names_must_differ_and_files_must_exist(bench, manifest):
    twins = f"{manifest()},{manifest('mine/other.json', name='mine')}"
    assert "old=FILE,new=FILE" in bench("--kernel", twins, status=2).stderr
    assert "built-in" in bench("--kernel", f"cudnn={manifest()}", status=2).stderr
    assert "there is no file" in bench("--kernel", "absent.so", status=2).stderr
    bench("--kernel", manifest(), "--json", manifest(), status=2)
    assert "fmha-bench new" in bench("--kernel", SOURCE, status=2).stderr


def test_resume_does_not_take_one_file_for_another(bench, manifest):
    flags = (*SMALL, "--json", "run.json", "--resume")
    bench("--kernel", manifest(), *flags)
    assert "resuming with 1 of 1" in bench("--kernel", manifest(), *flags).stderr
    other = manifest("mine/other.json", name="mine")
    assert "mine/mine.json, which is not part" in bench("--kernel", other, *flags, status=2).stderr


def test_new_keeps_an_edited_file(bench, manifest):
    SOURCE.write_text("edited")
    assert "--force" in bench("new", "mine", status=2).stderr
    assert SOURCE.read_text() == "edited"
    bench("new", "mine", "--force")
    assert "__global__" in SOURCE.read_text()


@pytest.mark.parametrize(
    "flags",
    [
        "--kernel sm90-decode --q-lens 1,2 --kv-lens 40,300 --page-size 16 --splits 2 --sinks",
        "--kernel sm90-prefill --q-lens 130,3 --kv-lens 130,70 --causal --scale 0.3 --dtype fp16",
    ],
)
def test_an_exported_kernel_does_exactly_what_the_built_in_one_does(bench, flags):
    command = shlex.split(bench("export", "a=my, copy", *flags.split()).stdout)
    (copy,) = bench.results(*command[1:], "--inputs", "gauss")
    (original,) = bench.results(*flags.split(), *QUICK)
    assert (copy["check"], copy["counters"]) == (original["check"], original["counters"])
    assert ".entry" in next(Path("a=my, copy").glob("*.ptx")).read_text()
    assert "it requires" in bench(*command[1:], "--heads", 2, status=3).stderr
