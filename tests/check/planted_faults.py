"""Faults to plant in the built-in kernels' source. Run this, with a device's name, to print the table of the docs."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = Path(os.environ.get("FMHA_BUILD_DIR", ROOT / "build")) / "fmha-bench"

PREFILL = "--kernel sm90-prefill --hd 64 --tile-m 64 --tile-n 128"
DECODE = "--kernel sm90-decode --hd 64 --tile-n 64 --tuning key_warps=1 --sq 4"
FLAT = f"{PREFILL} --sq 64 --sk 389"
LISTS = f"{DECODE} --sk 389 --topk 128"
CAUSAL = f"{FLAT} --mask causal"


@dataclass(frozen=True)
class Fault:
    name: str
    cause: str  # the diagnosis that it must get
    flags: str
    edits: dict  # each text of the kernels' source, wherever it stands, and what takes its place


INVERSE_SUM = "sum == 0 ? 0 : rcp(sum)"
SCALE = "scale_log2_(scale_log2)"
KEY_END = "min(position + diagonal + 1, keys)"
MASKING = "cap_and_mask(key_at(run, entry), entry, unmasked);"
NEXT_TILE_AT_1 = "BoxCorner{0, (kv_tile == 1 ? 2 : kv_tile) * kLayout.tile_n, kv_head, batch}"

FAULTS = [
    Fault("No rescale of O, prefill", "no-rescale", FLAT,
          {"scale_rows<QuadLayout>(output_, softmax_.rebase(scores_));": "softmax_.rebase(scores_);"}),
    Fault("No rescale of O, decode", "no-rescale", f"{DECODE} --sk 389 --splits 1",
          {"rescale(softmax_.rebase<kSlackLog2>(scores));": "softmax_.rebase(scores);"}),
    Fault("No rescale of the sum", "no-rescale-of-sum", FLAT, {"sum_[row] *= correction[row];": ""}),
    Fault("No maximum subtracted", "no-maximum", FLAT,
          {"Layout::max_over_row(maximum[row]) * scale_log2_": "0.0f"}),
    Fault("Maximum of the first tile only", "no-maximum", FLAT, {"if (any_lane(too_large)) return false;": ""}),
    Fault("No normalisation", "not-normalised", FLAT, {INVERSE_SUM: "1.0f"}),
    Fault("O halved", "one-factor", FLAT, {INVERSE_SUM: "0.5f * rcp(sum)"}),
    Fault("Sum of one thread's columns only", "sum-not-reduced", FLAT,
          {"Layout::sum_over_row(sum_[row])": "sum_[row]"}),
    Fault("0/0 in a row with no key", "empty-row", f"{PREFILL} --sq 64 --sk 40 --mask causal",
          {INVERSE_SUM: "rcp(sum)"}),
    Fault("Scale 2% high", "wrong-scale", FLAT, {SCALE: "scale_log2_(scale_log2 * 1.02f)"}),
    Fault("Scale lacks log2(e)", "wrong-scale", FLAT, {SCALE: "scale_log2_(scale_log2 * kLn2)"}),
    Fault("Scale 1/hd", "wrong-scale", FLAT, {SCALE: "scale_log2_(scale_log2 / 8)"}),
    Fault("Q ignored", "mean-of-v", FLAT, {SCALE: "scale_log2_(1e-20f)"}),
    Fault("Scores stored as O", "scores-stored", "--kernel sm90-prefill --hd 128 --tile-m 64 --sq 64 --sk 128",
          {"(subtile_, output_, totals())": "(subtile_, scores_, totals())", INVERSE_SUM: "1.0f"}),
    Fault("Last step of Q K dropped", "head-dim-cut", f"{DECODE} --sk 389",
          {"depth < kDepthSteps;": "depth < kDepthSteps - 1;"}),
    Fault("Last key dropped", "last-key-dropped", FLAT, {KEY_END: "min(position + diagonal + 1, keys - 1)"}),
    Fault("Ragged tail not masked", "tail-unmasked", FLAT, {KEY_END: "(keys + 127) / 128 * 128"}),
    Fault("Causal: one key too many", "mask-off-by-one", CAUSAL, {KEY_END: "min(position + diagonal + 2, keys)"}),
    Fault("Causal: one key too few", "mask-off-by-one", CAUSAL, {KEY_END: "min(position + diagonal, keys)"}),
    Fault("Causal aligned top left", "mask-misaligned", CAUSAL, {KEY_END: "min(position + 1, keys)"}),
    Fault("Causal mask ignored", "mask-ignored", CAUSAL, {KEY_END: "keys"}),
    Fault("Unseen keys loaded", "reads-unused", f"{DECODE} --sk 389 --mask causal-top-left",
          {"row_of(pass) < rows}": "true}"}),
    Fault("One tile dropped", "tile-dropped", FLAT,
          {MASKING: MASKING + " if (run.key == 128) Mask<QuadLayout>{0, 0}.apply(scores_, 128);"}),
    Fault("Stale K tile", "stale-k", FLAT, {"params_.k, by_rows)": f"params_.k, {NEXT_TILE_AT_1})"}),
    Fault("Stale V tile", "stale-v", FLAT, {"by_columns : by_rows)": f"by_columns : {NEXT_TILE_AT_1})"}),
    Fault("P V overwrites O", "accumulator-overwritten", FLAT, {"accumulate || step > 0": "step > 0"}),
    Fault("Splits merged with equal weights", "equal-split-weights", f"{DECODE} --sk 389 --splits 4",
          {"ex2(batch[i].log2_sum - reference)": "1.0f"}),
    Fault("V transposed", "v-transposed", f"{DECODE} --sk 389", {"ldmatrix_transposed(values": "ldmatrix(values"}),
    Fault("P's columns swapped in pairs", "keys-permuted", FLAT,
          {"pack_pair<kElement>(low, high)": "pack_pair<kElement>(high, low)"}),
    Fault("Wrong KV head", "wrong-kv-head", f"{FLAT} --heads 4 --kv-heads 2 --tuning pack=1",
          {"params_.shape.group.quotient(tile.head)": "tile.head % 2"}),
    Fault("Wrong batch entry", "wrong-batch", f"{FLAT} --batch 2",
          {"load_whole(tile.batch,": "load_whole(0,"}),
    Fault("O's columns out of order", "columns-permuted", f"{DECODE} --sk 389",
          {"merged.values[0], merged.values[1]": "merged.values[1], merged.values[0]",
           "merged.values[2], merged.values[3]": "merged.values[3], merged.values[2]"}),
    Fault("O's rows swapped in pairs", "rows-permuted", f"{DECODE} --sk 389",
          {"outputs.o, row)": "outputs.o, row ^ 1)"}),
    Fault("Last row unwritten", "unwritten", f"{DECODE} --sk 389",
          {"shape.group.value - first_row": "shape.group.value - first_row - 1"}),
    Fault("LSE in base 2", "lse-base-2", FLAT, {"log2_sum * kLn2": "log2_sum"}),
    Fault("LSE without the maximum", "lse-incomplete", FLAT, {"reference + lg2(sum)": "lg2(sum)"}),
    Fault("Window one key too wide", "window-off-by-one", f"{CAUSAL} --window 100",
          {"position + diagonal + 1 - window": "position + diagonal - window"}),
    Fault("Sink lacks log2(e)", "sink-wrong", f"{FLAT} --sinks", {"sizeof(float))) * kLog2E": "sizeof(float)))"}),
    Fault("Softcap without its tanh", "softcap-ignored", f"{FLAT} --softcap 50",
          {"fmaf(rcp(ex2(score * cap_slope) + 1), -2, 1)": "score * cap_slope * kLn2 / 2"}),
    Fault("Ragged KV length ignored", "length-ignored", f"{DECODE} --kv-lens 389,200",
          {"shape.keys = sequence.keys;": "", "shape.diagonal = sequence.diagonal;": ""}),
    Fault("Slot within a page ignored", "wrong-page", f"{DECODE} --sk 389 --page-size 16",
          {"pages.size.remainder(key)": "0"}),
    Fault("First page for every key", "wrong-page", f"{DECODE} --sk 389 --page-size 16",
          {"u32(pages.size.quotient(key))": "u32(0)"}),
    Fault("Page table of the first sequence", "wrong-batch", f"{DECODE} --sk 389 --page-size 16 --batch 2",
          {"i64{batch} * pages.per_sequence": "i64{0} * pages.per_sequence"}),
    Fault("Sink left out", "sink-wrong", f"{FLAT} --sinks", {"sizeof(float))) * kLog2E": "sizeof(float))) - 1e4f"}),
    Fault("K's scale left out", "fp8-scale-wrong", f"{DECODE} --sk 389 --kv-dtype fp8",
          {" * load_scale(shape, kScaleOfK)": ""}),
    Fault("Scales rounded to powers of two", "fp8-scale-wrong", f"{DECODE} --sk 389 --dtype fp8",
          {"load_constant_word(shape.scales + tensor * sizeof(float))":
           "load_constant_word(shape.scales + tensor * sizeof(float)) + 0x4afb0d & 0xff800000"}),
    Fault("-1 not masked", "gap-as-key", LISTS, {"mask_unnamed<Layout>(scores, named);": ""}),
    Fault("-1 clamped to key 0", "gap-as-key", LISTS, {"? int(index) : kNoKey": "? int(index) : 0"}),
    Fault("List of the first query", "wrong-list", LISTS,
          {"indices.row_address(batch, 0, position)": "indices.row_address(batch, 0, 0)"}),
    Fault("Window left out beside a list", "list-misapplied", f"{LISTS} --mask causal --window 30",
          {"return window_begin_ + slot - length_;": "return kNoKey;"}),
]  # fmt: skip


def plant(edits, folder):
    """Writes the sources that the edits change into the folder."""
    kernels = ROOT / "kernels"
    original = {path.relative_to(kernels): path.read_text() for path in kernels.rglob("*") if path.is_file()}
    edited = dict(original)
    for old, new in edits.items():
        if not any(old in text for text in edited.values()):
            raise LookupError(f"kernels/ no longer holds {old!r}: update this fault in {__file__}")
        edited = {path: text.replace(old, new) for path, text in edited.items()}
    for path, text in edited.items():
        if text != original[path]:
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)


def run(edits, flags, device="sim:sm90"):
    """The one result of a run with these edits."""
    with tempfile.TemporaryDirectory() as folder:
        plant(edits, Path(folder))
        planted = ["--kernel-dir", folder] if edits else []
        command = [PROGRAM, *flags.split(), *planted, "--device", device, "--no-timing", "--json", "-"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    (result,) = json.loads(done.stdout)["results"]
    return result


def table_row(fault, result):
    comparisons = {comparison["inputs"]: comparison for comparison in result["check"]["comparisons"]}
    cosine = ["missed" if comparisons[name]["cosine"] > 0.999 else "caught" for name in ("classic", "gauss")]
    defaults = [name for name in comparisons if name not in ("classic", "flat")]
    failed = [name for name in defaults if not comparisons[name]["passed"]]
    failed_on = "all" if failed == defaults else ", ".join(failed)
    return f"| {fault.name} | {' | '.join(cosine)} | {failed_on} | `{result['check']['diagnosis']['cause']}` |"


if __name__ == "__main__":
    print("| Planted fault | Cosine, classic | Cosine, N(0,1) | Fails on | Diagnosis |\n|---|---|---|---|---|")
    for planted_fault in FAULTS:
        print(table_row(planted_fault, run(planted_fault.edits, planted_fault.flags + " --inputs all", *sys.argv[1:])))
