"""`exec --explain` finds a script's tensors, its scale and its mask, and then the first stage that is wrong."""

import importlib.util
import linecache
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.program import read_report

pytestmark = pytest.mark.long

PROGRAMS = Path(__file__).parent / "programs"
STAGES = ["operands", "scores", "probabilities", "accumulator", "output"]


def execute(bench, *words, flags=("--explain",), status=0):
    run = bench("exec", "--json", "report.json", *flags, "--", sys.executable, *words, status=status)
    return read_report("report.json")["results"], run


def explanations(results):
    return [result["explanation"] for result in results if result["explanation"]]


def line_at(site):
    return linecache.getline(site["file"], site["line"])


@pytest.mark.parametrize(
    ("arch", "case", "mask"),
    [
        (100, "forward", "a causal"),
        (100, "decode", "no"),
        (100, "hd256", "no"),
        (100, "mla", "no"),
        (90, "forward", "a causal"),
    ],
)
def test_flash_attention_4_has_every_stage_right(bench, arch, case, mask):
    results, _ = execute(
        bench, PROGRAMS / "flash_attention_4.py", case, flags=["--explain", "--device", f"sim:sm{arch}"]
    )
    (found,) = explanations(results)
    assert found["right"] == STAGES, found["message"]
    assert f"P shows {mask} mask" in found["message"]


def test_packed_sequences_are_not_called_wrong(bench):
    results, _ = execute(bench, PROGRAMS / "flash_attention_4.py", "packed")
    (found,) = explanations(results)
    assert (found["stage"], found["right"]) == (None, STAGES[:2])
    assert "Packed sequences" in found["message"]


def test_a_backward_pass_is_left_alone(bench):
    results, _ = execute(bench, PROGRAMS / "flash_attention_4.py", "backward")
    forward, backward = explanations(results)
    assert forward["right"] == STAGES
    assert (backward["stage"], "backward pass" in backward["message"]) == (None, True)


def test_flash_attention_4_with_the_columns_of_p_moved_is_named(bench, monkeypatch):
    (installed,) = importlib.util.find_spec("flash_attn").submodule_search_locations
    copy = Path(shutil.copytree(installed, "scratch/flash_attn")).resolve()
    (copy / "__init__.py").touch()
    kernel = copy / "cute/flash_fwd_sm100.py"
    text = kernel.read_text()
    assert text.count("tSAcc.iterator + self.tmem_s_to_p_offset") == 1
    kernel.write_text(text.replace("tSAcc.iterator + self.tmem_s_to_p_offset", "tSAcc.iterator"))
    monkeypatch.setenv("PYTHONPATH", str(copy.parent), prepend=os.pathsep)

    results, _ = execute(bench, PROGRAMS / "flash_attention_4.py", "forward", status=1)
    (found,) = explanations(results)
    assert (results[0]["status"], found["stage"], found["right"]) == ("fail", "probabilities", STAGES[:2])
    assert "is S, still in fp32" in found["message"]
    assert "gemm_dense(tCrB=tV" in line_at(found)
    assert "P shows" not in found["message"]
    assert (
        "The nearest bf16 values are in columns 0-63 of tensor memory, stored at flash_fwd_sm100.py" in found["message"]
    )


@pytest.mark.parametrize(
    ("case", "flags", "stage", "says"),
    [
        ("plain", "", None, "P shows a causal mask"),
        ("fused", "", None, "P shows a causal mask"),
        ("other_scale", "", None, "The scale that P shows is 0.3"),
        ("other_scale", "--scale 0.125", "probabilities", "where the scale is 0.125"),
        ("plain", "--mask none", "operands", "never multiplies"),
        ("wrong_output", "--tensors q=query,k=key,v=value,o=result", "output", "2 times what it should be"),
    ],
)
def test_a_triton_script(bench, case, flags, stage, says):
    flags = ["--explain", "--device", "sim:sm90", *flags.split()]
    results, _ = execute(bench, PROGRAMS / "triton_attention.py", case, flags=flags, status=1 if stage else 0)
    (found,) = explanations(results)
    assert found["stage"] == stage, found["message"]
    assert stage or found["right"] == STAGES
    assert says in found["message"]
    assert found["inputs"] == "q=query,k=key,v=value,o=result"


def test_a_copy_of_a_script_is_named_though_triton_has_cached_the_original(bench):
    for name in ("original.py", "copy_of_it.py"):
        shutil.copy(PROGRAMS / "triton_attention.py", name)
        (found,) = explanations(execute(bench, name, "plain", flags=["--explain", "--device", "sim:sm90"])[0])
        assert f"Q K^T at {name}:" in found["message"]


def test_an_unusual_mask_is_not_called_right_or_wrong(bench):
    results, _ = execute(bench, PROGRAMS / "triton_attention.py", "one_key_more")
    (found,) = explanations(results)
    assert (found["stage"], found["right"]) == (None, STAGES[:2])
    assert "The nearest is a causal mask, but query 0 of head 0 in batch entry 0 also takes key 1" in found["message"]


@pytest.mark.parametrize("cap", [5, 20])
def test_a_softcap_is_asked_for_and_then_checked(bench, cap):
    script = PROGRAMS / "triton_attention.py", "plain", cap
    flags = ["--explain", "--device", "sim:sm90"]
    (found,) = explanations(execute(bench, *script, flags=flags)[0])
    assert (found["stage"], found["right"]) == (None, STAGES[:2])
    assert "give the cap with --softcap" in found["message"]
    (found,) = explanations(execute(bench, *script, flags=[*flags, "--softcap", cap])[0])
    assert found["right"] == STAGES


@pytest.mark.parametrize("device", ["sim:sm90", "sim:sm100"])
def test_an_inspection_is_the_same_beside_an_explanation(bench, device):
    script = PROGRAMS / "triton_attention.py"
    (line,) = (number for number, text in enumerate(script.read_text().splitlines(), 1) if "output = tl.dot(" in text)
    flags = ["--device", device, "--inspect", f"{script}:{line}", "--inspect-visit", 2]
    alone, both = (execute(bench, script, "plain", flags=flags + more)[0][0] for more in ([], ["--explain"]))
    assert "d" in [matrix["name"] for matrix in alone["inspection"]["matrices"]]
    assert both["inspection"] == alone["inspection"]


def test_a_name_that_no_tensor_has_is_refused(bench):
    _, run = execute(
        bench, PROGRAMS / "triton_attention.py", "plain", flags=["--explain", "--tensors", "q=x"], status=2
    )
    assert "no launch had q=x" in run.stderr
    assert "It read no tensor called 'x'" in run.stdout


def test_a_script_that_fails_is_told_of_the_flag(bench):
    _, run = execute(bench, PROGRAMS / "triton_attention.py", "asserts", flags=[], status=1)
    assert "add --explain" in run.stderr
