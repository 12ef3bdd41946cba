import json
import os
from pathlib import Path

import pytest
from support.program import QUICK, ROOT, statuses

CARDS = ROOT / "src/prediction/cards"
ONLY = ("--device", "sim:sm90", "--predict-only")
DECODE = ("--hd", 128, "--sk", 512)
# Lanes read words that are STRIDE apart, and each load's address depends on the one before.
COLUMNS = """extern "C" __global__ void columns(int* out) {
  __shared__ int tile[32 * 33];
  for (int i = threadIdx.x; i < 32 * 33; i += 32) tile[i] = 0;
  __syncthreads();
  int at = 0;
  for (int i = 0; i < REPEATS; ++i)
    at = ((volatile int*)tile)[threadIdx.x * STRIDE + at];
  out[blockIdx.x * 32 + threadIdx.x] = at;
}
"""


def columns(stride=33, repeats=1000, grid=1):
    Path("columns.cu").write_text(COLUMNS)
    launch = {"source": "columns.cu", "entry": "columns", "grid": grid, "block": 32, "args": [{"buffer": "out"}]}
    launch |= {
        "defines": {"STRIDE": stride, "REPEATS": repeats},
        "workspaces": {"out": {"bytes": 128 * grid, "start": "zero"}},
    }
    Path("columns.json").write_text(json.dumps(launch))
    return "launch", "columns.json", "--device", "sim:sm90"


def prediction(bench, *words):
    (result,) = bench.results(*words)
    return result["prediction"]


def edited_card(**values):
    card = json.loads((CARDS / "h100.json").read_text())
    for name, value in values.items():
        card["parameters"][name] = {"value": value, "source": "a test"}
    Path("card.json").write_text(json.dumps(card))
    return "--calibration", "card.json"


@pytest.mark.parametrize(("device", "model"), [("sim:sm90", "h100-1"), ("sim:sm100", "b200-1")])
def test_a_pass_has_a_prediction_that_every_format_labels(bench, device, model):
    formats = [word for kind in ("csv", "markdown", "html") for word in (f"--{kind}", kind)]
    table = bench(*DECODE, "--device", device, "--inputs", "gauss", "--json", "json", *formats).stdout
    (result,) = json.loads(Path("json").read_text())["results"]
    predicted = result["prediction"]
    assert result["timing"] is None and predicted["model"] == model and 2 < predicted["time_us"] < 10
    for text in (table, *(Path(kind).read_text() for kind in ("csv", "markdown", "html"))):
        assert "predicted" in text and "median error" in text
    assert 'class="timeline"' in Path("html").read_text()


def test_there_is_none_without_timing_or_a_model(bench):
    assert prediction(bench, *QUICK, *DECODE, "--no-timing") is None
    assert prediction(bench, "--device", "sim:sm80", "--inputs", "gauss", "--sk", 128) is None
    assert "no timing model" in bench("--device", "sim:sm80", "--predict-only", status=2).stderr


def test_it_is_the_same_on_one_core_and_without_the_check(bench):
    shape = ("--hd", 64, "--seqlen", 256, "--heads", 4)
    expected = prediction(bench, *QUICK, *shape)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert prediction(bench, *ONLY, *shape) == expected
    finally:
        os.sched_setaffinity(0, cores)


def test_a_warm_cache_is_faster(bench):
    assert (
        prediction(bench, *ONLY, *DECODE, "--cache", "warm")["time_us"] < prediction(bench, *ONLY, *DECODE)["time_us"]
    )


def test_a_chain_of_loads_takes_their_latency_and_a_bank_conflict_has_its_line(bench):
    padded, unpadded = (prediction(bench, *columns(stride)) for stride in (33, 32))
    assert padded["bank_conflicts"] == [] and 25 < (padded["time_us"] - 1) * padded["clock_mhz"] / 1000 < 40
    (conflict,) = unpadded["bank_conflicts"]
    assert (conflict["line"], conflict["ways"]) == (7, 32)
    assert (unpadded["time_us"] - padded["time_us"]) * padded["clock_mhz"] / 1000 == pytest.approx(31, rel=0.1)
    assert (unpadded["waits"][0]["line"], unpadded["waits"][0]["cause"]) == (7, "shared")


@pytest.mark.parametrize("repeats", [300, 1000, 4096, 5000])
def test_a_loop_that_ptxas_unrolls_runs_as_often_as_it_did(bench, repeats):
    predicted = prediction(bench, *columns(repeats=repeats))
    assert (predicted["time_us"] - 1.2) * predicted["clock_mhz"] / repeats == pytest.approx(30, rel=0.25)


@pytest.mark.parametrize("poll", ["atomicAdd(out, 0)", "*(volatile int*)out"])
def test_ctas_that_wait_for_each_other_are_not_sampled(bench, poll):
    launch = columns(grid=8)
    body = f"if (threadIdx.x == 0) {{ atomicAdd(out, 1); while ({poll} < gridDim.x) {{}} }}"
    Path("columns.cu").write_text(f'extern "C" __global__ void columns(int* out) {{ {body} }}')
    assert not prediction(bench, *launch, "--predict-only", "--timeout", 20)["sampled"]


def test_a_sample_that_is_tried_again_starts_from_the_same_memory(bench):
    launch = columns(grid=4)
    body = "if (++out[blockIdx.x * 32 + threadIdx.x] != 1) __trap();"
    Path("columns.cu").write_text(f'extern "C" __global__ void columns(int* out) {{ {body} }}')
    assert statuses(bench.results(*launch, "--predict-only")) == ["unchecked"]


def test_a_sample_of_the_ctas_predicts_what_all_of_them_do(bench):
    launch = columns(stride=32, repeats=100, grid=132 * 64)
    whole, sampled = prediction(bench, *launch), prediction(bench, *launch, "--predict-only")
    assert sampled["sampled"] and not whole["sampled"] and whole["bound"] == "shared"
    assert sampled["time_us"] == pytest.approx(whole["time_us"], rel=0.02)


def test_neighbours_that_read_the_same_data_share_its_way_from_the_l2(bench):
    source = """extern "C" __global__ void read(const int4* in, int* out) {
      int sum = 0;
      for (int i = 0; i < 64; ++i) sum += __ldcg(in + (OWNER * 64 + i) * 1024 + threadIdx.x).x;
      if (sum) *out = sum;
    }"""

    def l2_us(owner):
        Path("read.cu").write_text(source.replace("OWNER", owner))
        launch = {
            "source": "read.cu",
            "entry": "read",
            "grid": 1024,
            "block": 1024,
        }
        launch["args"] = [{"buffer": "in"}, {"buffer": "out"}]
        launch["workspaces"] = {"in": {"bytes": 16 << 20, "start": "zero"}, "out": {"bytes": 4, "start": "zero"}}
        Path("read.json").write_text(json.dumps(launch))
        predicted = prediction(bench, "launch", "read.json", *ONLY)
        assert predicted["sampled"]
        return predicted["busy"]["l2"] * predicted["time_us"]

    apart_us = l2_us("blockIdx.x % 16")
    assert l2_us("blockIdx.x / 64") < 0.6 * apart_us
    assert l2_us("(i < 2 ? 0 : blockIdx.x % 16)") > 0.9 * apart_us  # a common start is no lasting sharing


def test_a_warm_prediction_is_repeated_as_one_and_not_merged_with_a_cold_one(bench):
    for cache in ("cold", "warm"):
        bench(*DECODE, *ONLY, "--cache", cache, "--json", f"{cache}.json")
    assert "--cache warm" in json.loads(Path("warm.json").read_text())["results"][0]["repro"]
    assert "one method" in bench("report", "cold.json", "warm.json", "--json", "both.json", status=2).stderr


def test_the_trace_is_in_predicted_time(bench):
    time_us = prediction(bench, *columns(stride=32), "--trace", "trace.json")["time_us"]
    trace = json.loads(Path("trace.json").read_text())
    assert trace["otherData"]["time"] == "predicted"
    assert (
        0.9 * time_us < max(event["ts"] + event["dur"] for event in trace["traceEvents"] if "dur" in event) <= time_us
    )


def test_an_unchecked_result_never_stands_in_for_a_pass(bench):
    bench("--device", "sim:sm90", *DECODE, "--json", "checked.json")
    assert statuses(bench.results(*ONLY, *DECODE, "--junit", "junit.xml")) == ["unchecked"]
    assert "<skipped" in Path("junit.xml").read_text()
    assert "missing" in bench("compare", "checked.json", "last.json", "--by", "prediction", status=1).stdout
    assert "add --by prediction" in bench("compare", "last.json", "checked.json", status=2).stderr
    for flags in (["--no-timing"], ["--dump", "out.safetensors"], ["--shrink"], ["--inputs", "gauss"]):
        assert flags[0] in bench(*ONLY, *flags, status=2).stderr


def test_the_gate_sees_by_prediction_what_the_counters_miss(bench):
    bench(*columns(stride=33), "--json", "padded.json")
    bench(*columns(stride=32), "--json", "unpadded.json")
    assert "slower" in bench("compare", "padded.json", "unpadded.json", "--by", "prediction", status=4).stdout
    bench("compare", "unpadded.json", "padded.json", "--by", "prediction")
    bench(*columns(), "--cache", "warm", "--json", "warm.json")
    assert "warm" in bench("compare", "padded.json", "warm.json", "--by", "prediction", status=2).stderr


def test_tune_searches_by_prediction(bench):
    shape = ("--hd", 128, "--sk", 4096, "--kernel", "sm90-decode", "--splits", "1,8")
    shown = bench("tune", *QUICK, *shape, "--by", "prediction", "--rounds", 1).stdout
    assert "predicted (us)" in shown and "splits=1 " not in shown.split("predicted (us)")[-1]


def test_a_calibration_takes_the_place_of_the_built_in_model(bench):
    launch = columns()
    slower = prediction(bench, *launch, *edited_card(shared_latency=100))
    assert slower["time_us"] > 2 * prediction(bench, *launch)["time_us"]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"clock_mhz": 0}, "clock_mhz is 0"),
        ({"clock_mz": 1}, "did you mean 'clock_mhz'"),
        ({"l2_latency": "1"}, "number"),
    ],
)
def test_a_bad_calibration_is_refused(bench, values, complaint):
    assert complaint in bench(*ONLY, *edited_card(**values), status=2).stderr


def test_a_calibration_is_for_one_architecture(bench):
    assert "sim:sm90" in bench("--device", "sim:sm100", *edited_card(), status=2).stderr


def test_calibrate_needs_a_card_or_its_times(bench):
    assert "--output" in bench("calibrate", status=2).stderr
    assert "no GPU" in bench("calibrate", "--output", "card.json", status=3).stderr
    assert "no measurements" in bench("calibrate", CARDS / "b200.json", "--output", "card.json", status=2).stderr
    assert not Path("card.json").exists()


def test_calibrate_finds_a_parameter_from_a_time(bench):
    card = json.loads((CARDS / "h100.json").read_text())
    right = card["parameters"]["shared_latency"]["value"]
    card["parameters"]["shared_latency"]["value"] = 60
    card["measurements"] = {"shared_chain": card["measurements"]["shared_chain"]}
    Path("old.json").write_text(json.dumps(card))
    bench("calibrate", "old.json", "--output", "new.json")
    found = json.loads(Path("new.json").read_text())["parameters"]["shared_latency"]
    assert found == {"value": pytest.approx(right, rel=0.02), "source": "microbenchmark shared_chain"}


@pytest.mark.long
def test_the_h100s_table_follows_from_its_measurements(bench):
    bench("calibrate", CARDS / "h100.json", "--output", "card.json")
    shipped, solved = (json.loads(path.read_text())["parameters"] for path in (CARDS / "h100.json", Path("card.json")))
    for name, row in shipped.items():
        assert solved[name] == {"value": pytest.approx(row["value"], rel=0.03, abs=0.02), "source": row["source"]}, name


@pytest.mark.long
def test_blackwells_microbenchmarks_run_on_the_simulator(bench):
    card = json.loads((CARDS / "b200.json").read_text())
    names = ["tmem_rate", "tmem_chain", "wide_ummas", "one_tmem_umma", "one_shared_umma", "tma_loads/l2", "ex2_rate"]
    card["measurements"] = {name: {"time_us": 60} for name in names}
    Path("old.json").write_text(json.dumps(card))
    shown = bench("calibrate", "old.json", "--output", "new.json").stdout
    predicted = {line.split()[0]: float(line.split()[2]) for line in shown.splitlines()[1:]}
    assert predicted["one_tmem_umma"] == pytest.approx(60, rel=0.01)
    assert set(predicted) == set(names)


@pytest.mark.long
@pytest.mark.parametrize("device", ["sim:sm90", "sim:sm100"])
def test_a_full_size_shape_takes_seconds_however_many_heads(bench, device):
    shape = ("--device", device, "--predict-only", "--hd", 128, "--seqlen", "16k", "--causal")
    few, many = (prediction(bench, *shape, "--heads", heads) for heads in (16, 160))
    assert many["time_us"] == pytest.approx(10 * few["time_us"], rel=0.15) and few["sampled"]


@pytest.mark.long
def test_calibrate_on_a_card(gpu_bench):
    gpu_bench("calibrate", "--output", "card.json")
    assert 500 < json.loads(Path("card.json").read_text())["parameters"]["clock_mhz"]["value"] < 4000
