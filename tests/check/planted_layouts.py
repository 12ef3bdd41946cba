"""Mistakes of layout and dataflow, and what --explain must say of each. Run this to print what it does say."""

import json
import linecache
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from planted_faults import PROGRAM, ROOT, plant


@dataclass(frozen=True)
class Kernel:
    name: str
    flags: str
    scores: str  # a text of the line that has Q K^T,
    values: str  # of the one that has P V,
    output: str  # and of the one that stores O
    script: Path | None = None  # without one, it is built in


SIX_WARPS = "--device sim:sm100 --kernel sm100-6warp --sq 128 --sk 256 --hd 64"
SM100_LINES = ("issue_scores(", "multiply_values(", "take(column")
SM100 = Kernel("sm100-6warp", SIX_WARPS, *SM100_LINES)
SM100_WIDE = Kernel("sm100-6warp", SIX_WARPS.replace("--hd 64", "--hd 128"), *SM100_LINES)
SM100_SHARED_P = Kernel("sm100-6warp", f"{SIX_WARPS} --tuning p_in_shared=1", *SM100_LINES)
SM100_HEADS = Kernel("sm100-6warp", f"{SIX_WARPS} --heads 2", *SM100_LINES)
SM100_PREFILL = Kernel(
    "sm100-prefill", "--device sim:sm100 --kernel sm100-prefill --sq 256 --sk 384 --hd 64 --causal "
    "--tile-m 256 --splits 1 --tuning cluster=1",
    "(scores,", "(output,", "store",
)  # fmt: skip
SM90_FLAGS = "--device sim:sm90 --kernel sm90-prefill --sq 64 --sk 256 --hd 64 --tile-m 64 --tile-n 128"
SM90_LINES = ("(scores", "(output", "store")
SM90 = Kernel("sm90-prefill", SM90_FLAGS, *SM90_LINES)
SM90_FP8 = Kernel("sm90-prefill", f"{SM90_FLAGS} --dtype fp8", *SM90_LINES)
SM90_HELD_Q = Kernel("sm90-prefill", f"{SM90_FLAGS} --tuning q_steps=2", *SM90_LINES)
SM90_DECODE = Kernel(
    "sm90-decode", "--device sim:sm90 --kernel sm90-decode --sq 1 --heads 4 --kv-heads 1 --sk 300 --hd 64",
    "score(stage", "add_values(", "store",
)  # fmt: skip
TRITON = Kernel(
    "Triton", "--device sim:sm90 --sq 64 --sk 192 --hd 64", "scores = tl.dot(", "output = tl.dot(", "tl.store(o +",
    ROOT / "src/candidates/starters/templates/triton/mine.py",
)  # fmt: skip
CUTE = Kernel(
    "CuTe DSL", "--device sim:sm100 --sq 128 --sk 256 --hd 64 --dtype fp16", "multiply(qk", "multiply(pv", "mo[q_tile",
    ROOT / "tests/standin/programs/six_warps.py",
)  # fmt: skip
CUTE_HEADS = replace(CUTE, flags=f"{CUTE.flags} --heads 2")


@dataclass(frozen=True)
class Mistake:
    name: str
    kernel: Kernel
    edits: dict
    stage: str
    line: str  # "scores", "values" or "output"
    says: str
    stored_at: str = ""  # a text of that line


P_WORD = "pairs[i] = probs[(column + i) / 4][i % 4];"
P_TO_TMEM = "store_probs(tmem_probs().quarter_of(warp), probs);"
PACKING = "set_pair<kElement, Layout>(probs, i, low, high);"
V_STEP = "step_along_keys(describe_values(v, kV), kV, step)"
K_STEP = "step_along_rows(MatrixDescriptor::k_major(k), kK, step)"
SM90_RESCALE = "scale_rows<QuadLayout>(output_, softmax_.rebase(scores_));"
V_LOAD = "values = tl.load(v + key_offsets,"

Q_ADDRESS = "offset(row, step * Operands::kStepDepth + lane_index() / 16 * 8)"
O_CHUNK = "    Chunk chunk = load_row<kTmemChunkColumns>(output.column(column));"
RESCALE_LOOP = "column < kColumns; column += kTmemChunkColumns) {\n    const Chunk"
K_STEPS = "cute.size(a, mode=[2])"

# The matcher was developed against these.
KNOWN = [
    Mistake("V with the wrong major", SM100,
            {"kOperands.o_columns(), kMajorOfV);": "kOperands.o_columns(), Major::kK);"},
            "operands", "values", "is V transposed", "load_panels(v_stage"),
    Mistake("P unpacked", SM100, {P_WORD: "pairs[i] = probs[(column + i) / 8][i / 2 % 4] >> i % 2 * 16 & 0xffff;"},
            "probabilities", "values", "is P unpacked", "give_probs("),
    Mistake("P read at the columns of S", SM100,
            {"issue_values(output(), tmem_probs(),": "issue_values(output(), scores(),"},
            "probabilities", "values", "is S, still in fp32", "issue_scores("),
    Mistake("P stored 32 columns early", SM100, {P_TO_TMEM: P_TO_TMEM.replace("probs()", "probs().column(-32)")},
            "probabilities", "values", "is P for keys 64-79, while V has keys 0-15", "give_probs("),
    Mistake("P's pairs swapped", SM100, {PACKING: PACKING.replace("low, high", "high, low")},
            "probabilities", "values", "columns 2i and 2i+1 swapped", "give_probs("),
    Mistake("P in shared memory with no swizzle", SM100_SHARED_P,
            {"to + kP.offset(row, column)": "to + row * Panels::kRowBytes + kP.column_offset(column)"},
            "probabilities", "values", "another swizzle", "give_probs("),
    Mistake("S and O overlap", SM100, {"tmem_.column(PipelineLayout::kOutputColumn)": "tmem_.column(64)"},
            "accumulator", "values", "was overwritten", "issue_scores("),
    Mistake("V's descriptor does not advance", SM100, {V_STEP: V_STEP.replace("step)", "0)")},
            "operands", "values", "should be V for keys 16-31, as P is, and is V for keys 0-15"),
    Mistake("P's address does not advance", SM100, {"probs_step(probs, step)": "probs_step(probs, 0)"},
            "probabilities", "values", "is P for keys 0-15 a second time"),
    Mistake("K's descriptor does not advance", SM100, {K_STEP: K_STEP.replace("step)", "0)")},
            "operands", "scores", "should be columns 16-31 of K"),
    Mistake("No rescale of O", SM100, {"if (kv_tile > 0) rescale_output(output().quarter_of(warp), correction);": ""},
            "accumulator", "values", "was not rescaled"),
    Mistake("Half of O rescaled", SM100,
            {"rescale_output(output().quarter_of(warp)": "rescale_output<32>(output().quarter_of(warp)"},
            "accumulator", "values", "were multiplied by"),
    Mistake("Each P V overwrites O", SM100,
            {"multiply_values(v_stage(values), kv_tile > 0);": "multiply_values(v_stage(values), false);"},
            "accumulator", "values", "starts a new sum"),
    Mistake("Each step of Q K overwrites S", SM100, {"kShape, step > 0);": "kShape, false);"},
            "scores", "scores", "starts S afresh"),
    Mistake("The last step of Q K left out", SM100, {"step < kQ.steps();": "step < kQ.steps() - 1;"},
            "scores", "scores", "only 48 of the 64 columns"),
    Mistake("V's second panel at the wrong offset", SM100_WIDE,
            {"mn_major(start, values.panel_bytes())": "mn_major(start, values.panel_bytes() / 2)"},
            "operands", "values", "is V in the wrong layout"),
    Mistake("bf16 read as fp16", SM100,
            {"element == Element::kBf16 ? 1 : 0;": "element == Element::kBf16 && n == 128 ? 1 : 0;"},
            "operands", "values", "reads them as f16"),
    Mistake("Both Q subtiles add to one O", SM100_PREFILL,
            {"subtile * o_columns();": "subtile / 2 * o_columns();"},
            "accumulator", "values", "accumulator"),
    Mistake("Both Q subtiles read one P", SM100_PREFILL,
            {"probs = tmem_.column(slot_ * kUmmaKeys);": "probs = tmem_;"},
            "probabilities", "values", "should be P"),
    Mistake("No rescale under a stale maximum", SM100_PREFILL,
            {"rescale_output(factor, loaded_before - 1);": ""},
            "accumulator", "values", "was not rescaled"),
    Mistake("V with the wrong major", SM90, {"Major::kK : kMajorOfV>(output": "Major::kK : Major::kK>(output"},
            "operands", "values", "is V transposed"),
    Mistake("K always from stage 0", SM90, {".advanced(ring.stage() * kLayout.k().bytes())": ""},
            "operands", "scores", "is K of the wrong tile"),
    Mistake("V always from stage 0", SM90, {"start.advanced(ring.stage() * kV.bytes())": "start"},
            "operands", "values", "should be V for keys"),
    Mistake("The 64-byte swizzle in each descriptor", SM90,
            {"kSwizzle128 = u64{1} << 62;": "kSwizzle128 = u64{2} << 62;",
             "== 0x4000'0040'0400'0040": "!= 0",
             "== 0x4000'4040'0000'0040": "!= 0"},
            "operands", "scores", "in the wrong layout"),
    Mistake("P's registers in the wrong order", SM90,
            {"probs[index / 8][index / 2 % 4]": "probs[index / 8][index / 4 % 2 + index / 2 % 2 * 2]"},
            "probabilities", "values", "is P in the wrong layout"),
    Mistake("No rescale of O", SM90, {SM90_RESCALE: "softmax_.rebase(scores_);"},
            "accumulator", "values", "was not rescaled"),
    Mistake("fp8 P packed as 16-bit P is", SM90_FP8,
            {"index / 8 * 4 + row_of(index) * 2 + index / 4 % 2;": "index / 2;"},
            "probabilities", "values", "should be P"),
    Mistake("O's registers stored in the wrong order", SM90,
            {"column + lane / 16 * 8), square": "column + 8 - lane / 16 * 8), square"},
            "output", "output", "hold what belongs in columns"),
    Mistake("V loaded without .trans", SM90_DECODE,
            {"ldmatrix_transposed(values + down_then_across": "ldmatrix(values + down_then_across"},
            "operands", "values", "is V transposed"),
    Mistake("Q's quarters in the wrong order", SM90_DECODE,
            {"ldmatrix(queries + down_then_across": "ldmatrix(queries + across_then_down"},
            "operands", "scores", "should be Q"),
    Mistake("V transposed", TRITON, {"weights.to(values.dtype), values,": "weights.to(values.dtype), values.T,"},
            "operands", "values", "is V transposed"),
    Mistake("V's pointer does not advance", TRITON, {V_LOAD: "values = tl.load(v + key_offsets - start * HD,"},
            "operands", "values", "should be V for keys 64-79"),
    Mistake("P transposed", TRITON, {"tl.dot(weights.to(values.dtype),": "tl.dot(weights.to(values.dtype).T,"},
            "probabilities", "values", "should be P"),
    Mistake("No rescale of O", TRITON, {"output * correction[:, None]": "output"},
            "accumulator", "values", "was not rescaled"),
    Mistake("exp2 for exp", TRITON, {"tl.exp(": "tl.exp2("},
            "probabilities", "values", "exp2 without the factor log2(e)"),
    Mistake("V always from stage 0", CUTE, {"fv[None, None, None, v_full.index]": "fv[None, None, None, 0]"},
            "operands", "values", "should be V for keys 128-143"),
    Mistake("P in shared memory with no swizzle", CUTE,
            {"p_row = sp[": "p_row = cute.make_tensor(cute.recast_ptr(sp.iterator, None), sp.layout)["},
            "probabilities", "values", "another swizzle", "cute.autovec_copy(p_values"),
    Mistake("No rescale of O in registers", CUTE, {"output.load() * correction +": "output.load() +"},
            "accumulator", "values", "added up with no rescale"),
    Mistake("Q of head 0 for every head", SM100_HEADS,
            {"{0, head, first_position, batch}": "{0, 0, first_position, batch}"},
            "operands", "scores", "is Q of the wrong head", "load_panels(pipeline.queries()"),
    Mistake("The maps of K and V swapped", SM100, {"(params.k, params.v, range)": "(params.v, params.k, range)"},
            "operands", "scores", "should be K, and holds values of V", "load_panels(k_stage"),
    Mistake("V loaded with K's map", SM100, {"(params.k, params.v, range)": "(params.k, params.k, range)"},
            "operands", "values", "should be V, and holds values of K", "load_panels(v_stage"),
    Mistake("A softcap that is not asked for", SM100,
            {"apply_softcap(row, scaled);": "for (int i = 0; i < kUmmaKeys; ++i) row[i] = 20 * tanhf(row[i] / 20);"},
            "probabilities", "values", "its layout is right"),
    Mistake("O rounded to fp16", SM100, {"pack_pair<kOperands.output()>": "pack_pair<Element::kFp16>"},
            "output", "output", "O is stored as fp16, and should be bf16"),
    Mistake("The maximum of half a quad", SM90, {"return fmaxf(value, shuffle_xor(value, 2));": "return value;"},
            "probabilities", "values", "different maxima"),
    Mistake("O staged with no swizzle", SM90,
            {"panels.offset(lane % 16, column + lane / 16 * 8)":
             "lane % 16 * Panels::kRowBytes + panels.column_offset(column + lane / 16 * 8)"},
            "output", "output", "another swizzle"),
]  # fmt: skip

# These were planted, and given their stages, without sight of the matcher or of the list above.
BLIND = [
    Mistake("V's coordinate does not advance", SM100,
            {"by_columns : by_rows, values":
             "by_columns : BoxCorner{0, range.key(0), range.kv_head, range.batch}, values"},
            "operands", "values", "is V for keys 0-15 a second time", "load_panels(v_stage"),
    Mistake("The rescale stops halfway", SM100, {RESCALE_LOOP: RESCALE_LOOP.replace("< kColumns", "< kColumns / 2")},
            "accumulator", "values", "columns 0-31 were multiplied by", "store_chunk("),
    Mistake("O read as two values a column", SM100, {O_CHUNK: O_CHUNK.replace("(column)", "(column / 2)")},
            "output", "output", "columns 32-63 of O hold what belongs in columns 16-47"),
    Mistake("Q loaded with the lanes of a B operand", SM90_HELD_Q,
            {Q_ADDRESS: "offset(row / 16 * 16 + lane_index() % 8 + lane_index() / 16 * 8, "
                        "step * Operands::kStepDepth + lane_index() / 8 % 2 * 8)"},
            "operands", "scores", "is Q in the wrong layout"),
    Mistake("P's second and third registers swapped", SM90,
            {"probs[index / 8][index / 2 % 4]": "probs[index / 8][index / 2 % 2 * 2 + index / 4 % 2]"},
            "probabilities", "values", "is P in the wrong layout", "set_pair<"),
    Mistake("The sum of half a quad", SM90, {"return value + shuffle_xor(value, 2);": "return value;"},
            "output", "output", "do not have the same sum"),
    Mistake("exp2 with no log2(e)", TRITON, {"tl.exp(": "tl.exp2("},
            "probabilities", "values", "exp2 without the factor log2(e)"),
    Mistake("The rescale after P V", TRITON, {"output * correction[:, None])": "output) * correction[:, None]"},
            "accumulator", "values", "was rescaled wrongly"),
    Mistake("The last step of Q K left out", CUTE, {K_STEPS: f"{K_STEPS} - ({K_STEPS} == 4)"},
            "scores", "scores", "only 48 of the 64 columns"),
    Mistake("K of head 0 for every head", CUTE_HEADS,
            {"(mk, (TILE, HEAD_DIM), (None, 0, head))": "(mk, (TILE, HEAD_DIM), (None, 0, 0))"},
            "operands", "scores", "is K of the wrong head", "cute.copy(k_atom"),
]  # fmt: skip

MISTAKES = KNOWN + BLIND


def explained(kernel, edits, folder):
    """The one result of a run with these edits. Their files stay in the folder."""
    if kernel.script:
        text = kernel.script.read_text()
        for old, new in edits.items():
            assert old in text, f"{kernel.script} no longer holds {old!r}"
            text = text.replace(old, new)
        (folder / kernel.script.name).write_text(text)
        planted = ["--kernel", folder / kernel.script.name]
    else:
        plant(edits, folder)
        planted = ["--kernel-dir", folder] if edits else []
    command = [PROGRAM, *kernel.flags.split(), *planted, "--explain", "--json", "-"]
    environment = {**os.environ, "FMHA_PYTHON": sys.executable}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert done.returncode in (0, 1), done.stderr
    (result,) = json.loads(done.stdout)["results"]
    return result


def source_line(site):
    """A built-in file that was not edited has no folder in its name."""
    return linecache.getline(str(ROOT / "kernels" / (site["file"] or "")), site["line"]) if site else ""


if __name__ == "__main__":
    for index, mistake in enumerate(MISTAKES):
        if sys.argv[1:] and str(index) not in sys.argv[1:]:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            outcome = explained(mistake.kernel, mistake.edits, Path(scratch))
            found = outcome["explanation"] or {"stage": None, "message": outcome["reason"], "stored_at": None}
            print(f"{index}. {mistake.name}, in {mistake.kernel.name}: {found['stage']} ({mistake.stage} is right)")
            for where in (found, found["stored_at"]) if found["stage"] else ():
                print("   |", source_line(where).strip())
            print("  ", found["message"], flush=True)
