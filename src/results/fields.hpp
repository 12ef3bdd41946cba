#pragma once

#include "problem/axes.hpp"
#include "results/case.hpp"
#include "results/compare.hpp"
#include "results/report.hpp"

// The JSON name of each field, for reading and writing alike: a new field takes one line here and one in
// configs/schema/report.schema.json. These names are a public interface. A reader keeps a field's default where the
// file lacks it, unless it is marked as required.

namespace fmha {

inline constexpr bool kRequired = true;

void fields(Problem& problem, auto& field) {
  for (const Axis& axis : axes()) {
    AxisValue value = axis.type.get(problem);
    const bool is_required = axis.name == "sq" || axis.name == "sk" || axis.name == "hd";
    std::visit([&](auto& held) { field(axis.name.c_str(), held, is_required); }, value);
    if (value != axis.type.get(problem)) axis.type.set(problem, value);
  }
}

/// Only what a worker needs of it.
void fields(Case& one, auto& field) {
  field("id", one.id);
  field("problem", one.problem);
  field("kernel", one.kernel);
  field("request", one.request);
}

void fields(Request& request, auto& field) {
  field("kernel", request.kernel);
  field("tuning", request.tuning);
  field("position", request.position);
  field("from_table", request.from_table);
}

void fields(Element& element, auto& field) {
  field("tensor", element.tensor);
  field("batch", element.batch);
  field("head", element.head);
  field("row", element.row);
  field("column", element.column);
  field("got", element.got);
  field("expected", element.expected);
  field("bound", element.bound);
}

void fields(Comparison& comparison, auto& field) {
  field("inputs", comparison.inputs);
  field("method", comparison.method);
  field("passed", comparison.passed);
  field("reason", comparison.reason);
  field("cosine", comparison.cosine);
  field("worst_ratio", comparison.worst_ratio);
  field("lse_worst_ratio", comparison.lse_worst_ratio);
  field("gain_ratio", comparison.gain_ratio);
  field("compared_elements", comparison.compared_elements);
  field("total_elements", comparison.total_elements);
  field("nan_count", comparison.nan_count);
  field("worst", comparison.worst);
  field("gradient_ratios", comparison.gradient_ratios);
}

void fields(ErrorMap& map, auto& field) {
  field("batch", map.batch);
  field("head", map.head);
  field("cell_rows", map.cell_rows);
  field("cell_columns", map.cell_columns);
  field("ratios", map.ratios);
  field("tensor", map.tensor);
}

void fields(Diagnosis& diagnosis, auto& field) {
  field("inputs", diagnosis.inputs);
  field("where", diagnosis.where);
  field("cause", diagnosis.cause);
  field("explanation", diagnosis.explanation);
  field("map", diagnosis.map);
}

void fields(Verdict& verdict, auto& field) {
  field("cosine", verdict.cosine);
  field("worst_ratio", verdict.worst_ratio);
  field("lse_worst_ratio", verdict.lse_worst_ratio);
  field("comparisons", verdict.comparisons);
  field("repeatable", verdict.repeatable);
  field("diagnosis", verdict.diagnosis);
}

void fields(Site& site, auto& field) {
  field("file", site.file);
  field("line", site.line);
  field("block", site.block);
  field("warp", site.warp);
  field("instruction", site.instruction);
  field("ptx_line", site.ptx_line);
}

void fields(Related& related, auto& field) {
  field("message", related.message);
  fields(related.site, field);
  field("other", related.other);
}

void fields(Finding& finding, auto& field) {
  field("kind", finding.kind);
  field("message", finding.message);
  fields(finding.site, field);
  field("other", finding.other);
  field("schedule_seed", finding.schedule_seed);
  field("severity", finding.severity);
  field("allowed", finding.allowed);
  field("count", finding.count);
  field("related", finding.related);
}

void fields(Explanation& explanation, auto& field) {
  field("stage", explanation.stage);
  fields(explanation.site, field);
  field("stored_at", explanation.stored_at);
  field("message", explanation.message);
  field("right", explanation.right);
  field("inputs", explanation.inputs);
}

void fields(InspectedMatrix& matrix, auto& field) {
  field("name", matrix.name);
  field("description", matrix.description);
  field("rows", matrix.rows);
  field("columns", matrix.columns);
  field("min", matrix.min);
  field("max", matrix.max);
  field("non_finite", matrix.non_finite);
  field("corner", matrix.corner);
  field("scale", matrix.scale);
  field("shades", matrix.shades);
}

void fields(TmemRegion& region, auto& field) {
  field("first_lane", region.first_lane);
  field("lanes", region.lanes);
  field("first_column", region.first_column);
  field("columns", region.columns);
  field("writer", region.writer);
  field("type", region.type);
}

void fields(InspectedState& state, auto& field) {
  field("name", state.name);
  field("state", state.state);
}

void fields(Inspection& inspection, auto& field) {
  field("status", inspection.status);
  field("reason", inspection.reason);
  fields(inspection.site, field);
  field("visit", inspection.visit);
  field("visits", inspection.visits);
  field("descriptors", inspection.descriptors);
  field("barriers", inspection.barriers);
  field("tmem", inspection.tmem);
  field("matrices", inspection.matrices);
  field("dump_path", inspection.dump_path);
}

void fields(Work& work, auto& field) {
  field("flops", work.flops);
  field("bytes", work.bytes);
}

void fields(CardState& card, auto& field) {
  field("sm_clock_mhz", card.sm_clock_mhz);
  field("power_w", card.power_w);
  field("throttle_reasons", card.throttle_reasons);
}

void fields(Timing& timing, auto& field) {
  field("median_us", timing.median_us, kRequired);
  field("low_us", timing.low_us);
  field("high_us", timing.high_us);
  field("converged", timing.converged);
  field("cache", timing.cache);
  field("duty", timing.duty);
  field("calls_per_sample", timing.calls_per_sample);
  field("input_sets", timing.input_sets);
  field("l2_evicted", timing.l2_evicted);
  field("card", timing.card);
  field("samples_us", timing.samples_us);
}

void fields(LineWait& wait, auto& field) {
  field("file", wait.file);
  field("line", wait.line);
  field("cause", wait.cause);
  field("share", wait.share);
}

void fields(BankConflict& conflict, auto& field) {
  field("file", conflict.file);
  field("line", conflict.line);
  field("ways", conflict.ways);
  field("share", conflict.share);
}

void fields(Track& track, auto& field) {
  field("name", track.name);
  field("busy", track.busy);
}

void fields(Timeline& timeline, auto& field) {
  field("time_us", timeline.time_us);
  field("tracks", timeline.tracks);
}

void fields(Prediction& prediction, auto& field) {
  field("time_us", prediction.time_us, kRequired);
  field("clock_mhz", prediction.clock_mhz);
  field("bound", prediction.bound);
  field("busy", prediction.busy);
  field("model", prediction.model);
  field("accuracy", prediction.accuracy);
  field("cache", prediction.cache);
  field("duty", prediction.duty);
  field("sampled", prediction.sampled);
  field("waits", prediction.waits);
  field("bank_conflicts", prediction.bank_conflicts);
  field("timeline", prediction.timeline);
}

void fields(Result& result, auto& field) {
  field("id", result.id, kRequired);
  field("problem", result.problem);
  field("kernel", result.kernel);
  field("tuning", result.tuning);
  field("request", result.request);
  field("device", result.device);
  field("status", result.status, kRequired);
  field("reason", result.reason);
  field("repro", result.repro);
  field("shrunk", result.shrunk);
  field("notes", result.notes);
  field("check", result.check);
  field("findings", result.findings);
  field("explanation", result.explanation);
  field("inspection", result.inspection);
  field("work", result.work);
  field("timing", result.timing);
  field("prediction", result.prediction);
  field("counters", result.counters);
}

void fields(DeviceSpec& device, auto& field) {
  field("id", device.id);
  field("name", device.name);
  field("simulated", device.simulated);
  field("arch", device.arch);
  field("sm_count", device.sm_count);
  field("shared_bytes_per_block", device.shared_bytes_per_block);
  field("l2_bytes", device.l2_bytes);
  field("memory_bytes", device.memory_bytes);
}

void fields(Environment& environment, auto& field) {
  field("devices", environment.devices);
  field("driver_version", environment.driver_version);
  field("cuda_version", environment.cuda_version);
  field("nvrtc_version", environment.nvrtc_version);
  field("cudnn_version", environment.cudnn_version);
  field("cpu", environment.cpu);
  field("cores", environment.cores);
  field("os", environment.os);
  field("started_at", environment.started_at);
}

void fields(Survey& survey, auto& field) {
  field("environment", survey.environment);
  field("why_no_gpu", survey.why_no_gpu);
  field("why_no_cudnn", survey.why_no_cudnn);
}

void fields(Tool& tool, auto& field) {
  field("name", tool.name);
  field("version", tool.version);
}

void fields(Coverage& coverage, auto& field) {
  field("sweep", coverage.sweep);
  field("total", coverage.total);
  field("planned", coverage.planned);
  field("shard", coverage.shard);
  field("shards", coverage.shards);
}

void fields(MeanSpeedup& speedup, auto& field) {
  field("entrant", speedup.variant);
  field("geometric_mean", speedup.geometric_mean);
  field("lowest", speedup.lowest);
  field("problems", speedup.problems);
}

void fields(CaseChange& change, auto& field) {
  field("id", change.id);
  field("change", change.change);
  field("measure", change.measure);
  field("before", change.before);
  field("after", change.after);
  field("margin", change.margin);
  field("note", change.note);
}

void fields(Gate& gate, auto& field) {
  field("threshold", gate.threshold);
  field("strict", gate.strict);
  field("warnings", gate.warnings);
  field("cases", gate.cases);
}

/// The results are written apart, with the figures that derive from them.
void fields(Report& report, auto& field) {
  field("tool", report.tool);
  field("environment", report.environment);
  field("method", report.method);
  field("coverage", report.coverage);
}

}  // namespace fmha
