#include "report/wording.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/enum_names.hpp"
#include "core/text.hpp"
#include "report/error_map.hpp"

namespace fmha {
namespace {

void add_lines(std::vector<std::string>& lines, std::string_view text) {
  for (std::string& line : split(trim(text), '\n')) lines.push_back(std::move(line));
}

void add_site(std::vector<std::string>& lines, std::string_view lead, const Site& site, const SourceLookup& source) {
  std::vector<std::string> parts;
  if (!site.file.empty()) parts.push_back(fmt::format("{}:{}", site.file, site.line));
  if (site.block)
    parts.push_back(fmt::format("block ({}, {}, {})", (*site.block)[0], (*site.block)[1], (*site.block)[2]));
  if (site.warp) parts.push_back(fmt::format("warp {}", *site.warp));
  if (parts.empty() && site.instruction.empty()) return;
  lines.push_back(fmt::format("  {} {}", lead, join(parts, ", ")));
  if (const std::string text = source ? source(site.file, site.line) : ""; !text.empty())
    lines.push_back(fmt::format("    {:>5} | {}", site.line, trim(text)));
  if (!site.instruction.empty())
    lines.push_back(fmt::format("      PTX | {}  (line {})", site.instruction, site.ptx_line));
}

std::string place_of(const Site& site) { return fmt::format("{}:{}", site.file, site.line); }

void add_finding(std::vector<std::string>& lines, const Finding& finding, const SourceLookup& source) {
  const char* lead = finding.allowed ? "allowed " : finding.is_error() ? "" : "warning ";
  add_lines(lines, fmt::format("{}{}: {}", lead, finding.kind, finding.message));
  add_site(lines, "at", finding.site, source);
  if (finding.other) add_site(lines, "and", *finding.other, source);
  for (const Related& related : finding.related)
    lines.push_back(fmt::format("  also at {}{}: {}", place_of(related.site),
                                related.other ? " and " + place_of(*related.other) : "", related.message));
  if (!finding.schedule_seed) return;
  if (finding.count > 1) lines.push_back(fmt::format("  seen {} times", finding.count));
  lines.push_back(fmt::format("  replay with --schedule-seed {}", *finding.schedule_seed));
}

void add_diagnosis(std::vector<std::string>& lines, const Diagnosis& diagnosis, bool has_wrong_stage) {
  if (!diagnosis.where.empty()) lines.push_back("wrong: " + diagnosis.where);
  if (!diagnosis.explanation.empty())
    lines.push_back("consistent with " + diagnosis.explanation);
  else if (!has_wrong_stage)
    lines.emplace_back("cause: unknown");
  std::ranges::move(error_map_lines(diagnosis.map), std::back_inserter(lines));
}

/// A line for each.
void add_sentences(std::vector<std::string>& lines, std::string_view text) {
  for (const std::string& sentence : split(replace_all(text, ". ", ".\n"), '\n')) lines.push_back("  " + sentence);
}

std::string lead_of(const Explanation& explanation) {
  const std::string inputs = explanation.inputs.empty() ? "" : fmt::format(" (inputs: {})", explanation.inputs);
  if (explanation.stage) return fmt::format("first wrong stage: {}{}", name_of(*explanation.stage), inputs);
  if (explanation.right.size() == enum_names<AttentionStage>().size()) return "every stage is right" + inputs;
  std::vector<std::string> right;
  for (const AttentionStage stage : explanation.right) right.emplace_back(name_of(stage));
  return right.empty() ? "not explained" + inputs : fmt::format("right so far: {}{}", join(right, ", "), inputs);
}

void add_explanation(std::vector<std::string>& lines, const Explanation& explanation, const SourceLookup& source) {
  lines.push_back(lead_of(explanation));
  add_sentences(lines, explanation.message);
  add_site(lines, "at", explanation.site, source);
  if (explanation.stored_at) add_site(lines, "stored at", *explanation.stored_at, source);
}

bool could_be_explained(const Result& result) {
  const auto flops = result.counters.find("mma_flops");
  return result.problem && !result.problem->is_backward() && result.check && result.check->diagnosis &&
         flops != result.counters.end() && flops->second > 0;
}

}  // namespace

const std::vector<const Axis*>& axis_columns() {
  static const std::vector<const Axis*> kColumns = axes_starting_with(
      {"batch", "heads",  "kv_heads", "sq",    "sk",        "hd",       "hdv",       "dtype", "mask",   "v_layout",
       "scale", "window", "softcap",  "sinks", "page_size", "kv_dtype", "shared_kv", "topk",  "q_lens", "kv_lens"});
  return kColumns;
}

std::string cell_of(const Axis& axis, const Result& result) {
  constexpr size_t kMaxListed = 6;
  if (!result.problem) return "";
  const AxisValue value = axis.type.get(*result.problem);
  if (const bool* is_on = std::get_if<bool>(&value)) return *is_on ? "yes" : "no";
  if (const auto* lengths = std::get_if<std::vector<int64_t>>(&value);
      lengths != nullptr && lengths->size() > kMaxListed)
    return fmt::format("{} to {}", std::ranges::min(*lengths), std::ranges::max(*lengths));
  return text_of(value);
}

std::string significant(double value, int digits) {
  const double size = std::abs(value);
  if (!(size >= 1e-4 && size < 1e15)) return fmt::format("{:.{}g}", value, digits);
  return fmt::format("{:.{}f}", value, std::max(0, digits - 1 - static_cast<int>(std::floor(std::log10(size)))));
}

std::string percent_change(const CaseChange& change) {
  if (!change.before || !change.after) return "";
  return fmt::format("{:+.1f}%", change.before == change.after ? 0 : 100 * (*change.after / *change.before - 1));
}

std::string heading_of(const Report& report) {
  if (report.environment.devices.empty()) return "Computed elsewhere, checked on the CPU";
  std::vector<std::string> ids;
  for (const DeviceSpec& device : report.environment.devices) ids.push_back(device.id);
  std::string heading = fmt::format("{} ({})", report.device_name(), join(ids, ", "));
  if (report.method.contains("predict-only")) return heading + ": not checked, not timed";
  if (report.is_simulated()) return heading + ": checked on the CPU, not timed";
  if (report.method.contains("cache") && report.method.contains("duty"))
    heading += fmt::format(": {} cache, {} duty", report.method.at("cache"), report.method.at("duty"));
  if (report.method.contains("cache") && report.method.contains("load"))
    heading +=
        is_timed_on_file(report.method) ? ", timed on the file's data" : ", timed on N(0,1) data (see --time-on)";
  if (!report.environment.cudnn_version.empty()) heading += ", cuDNN " + report.environment.cudnn_version;
  return heading;
}

std::string totals_of(const Report& report) {
  std::vector<std::string> parts;
  for (const auto& [status, count] : summarize(report.results).counts)
    parts.push_back(fmt::format("{} {}", count, name_of(status)));
  if (const size_t warned = warnings_of(report.results).size(); warned > 0)
    parts.push_back(fmt::format("{} warning{}", warned, warned > 1 ? "s" : ""));
  if (!report.is_complete())
    parts.push_back(fmt::format("{} not run", report.coverage.planned - std::ssize(report.results)));
  return parts.empty() ? "no results" : join(parts, ", ");
}

std::string totals_of(const Gate& gate) {
  std::vector<std::string> parts;
  for (const std::string& name : enum_names<Change>())
    if (const int64_t count = gate.count(*enum_named<Change>(name))) parts.push_back(fmt::format("{} {}", count, name));
  return fmt::format("{} (threshold {:g}%)", join(parts, ", "), 100 * gate.threshold);
}

std::vector<std::string> mean_speedups_of(const Summary& summary) {
  const bool has_other_rival = !summary.speedups_over_fastest.empty();
  std::vector<std::string> lines;
  for (const MeanSpeedup& mean : has_other_rival ? summary.speedups_over_fastest : summary.speedups)
    lines.push_back(fmt::format("{}: {:.3f}x the speed of {} (geometric mean of {}, lowest {:.3f}x)", mean.variant,
                                mean.geometric_mean, has_other_rival ? "the fastest other kernel" : kPeerKernel,
                                mean.problems, mean.lowest));
  return lines;
}

std::vector<std::string> remarks_on(const std::vector<Result>& results) {
  std::map<std::pair<std::string, std::string>, int64_t> counts;
  std::set<std::string> of_plugins;
  for (const Result& result : results) {
    if (result.status == Status::kUnsupported) ++counts[{result.kernel, result.reason}];
    for (const std::string& note : result.notes)
      if (result.status != Status::kUnsupported && (result.problem || note.starts_with(kNoPrediction)))
        of_plugins.insert(fmt::format("{}: {}", result.kernel, note));
  }
  std::vector<std::string> notes(of_plugins.begin(), of_plugins.end());
  for (const auto& [why, count] : counts)
    notes.push_back(fmt::format("{}, {} unsupported: {}", why.first, count, why.second));
  for (const Result& result : results)
    if (result.explanation && !is_failure(result.status))
      notes.push_back(fmt::format("{}: {}. {}", result.id, lead_of(*result.explanation), result.explanation->message));
  return notes;
}

std::vector<Warning> warnings_of(const std::vector<Result>& results, const SourceLookup& source) {
  std::vector<Warning> warnings;
  std::vector<const Finding*> seen;
  for (const Result& result : results) {
    if (is_failure(result.status)) continue;
    for (const Finding& finding : result.findings) {
      if (std::ranges::any_of(seen, [&](const Finding* known) { return is_repeat(*known, finding); })) continue;
      seen.push_back(&finding);
      add_finding(warnings.emplace_back(Warning{result.id}).lines, finding, source);
    }
  }
  return warnings;
}

std::vector<std::string> explain(const Result& result, const SourceLookup& source) {
  std::vector<std::string> lines;
  const bool repeats_finding = std::ranges::any_of(result.findings, [&](const Finding& finding) {
    return !finding.message.empty() && result.reason.ends_with(finding.message);
  });
  if (!repeats_finding) add_lines(lines, result.reason);
  for (const Finding& finding : result.findings) add_finding(lines, finding, source);
  if (result.check && result.check->diagnosis)
    add_diagnosis(lines, *result.check->diagnosis, result.explanation && result.explanation->stage);
  if (result.explanation)
    add_explanation(lines, *result.explanation, source);
  else if (could_be_explained(result))
    lines.emplace_back("add --explain to find the first stage that is wrong, and its line");
  if (!result.repro.empty()) lines.push_back("repro: " + result.repro);
  if (!result.shrunk.empty()) lines.push_back("smallest: " + result.shrunk);
  return lines;
}

}  // namespace fmha
