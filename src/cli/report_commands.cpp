#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "core/console.hpp"
#include "results/merge.hpp"
#include "results/store.hpp"

namespace fmha {
namespace {

Exit compare_reports(const Arguments& arguments) {
  const GateOptions options = gate_options(arguments);
  const Destinations destinations(arguments, arguments.operands);
  const std::vector<Report> baselines =
      read_distinct_reports({arguments.operands.begin(), arguments.operands.end() - 1});
  const Report current = read_report(arguments.operands.back());
  const Gate gate = compare(baselines, current, options);
  destinations.publish_comparison(current, gate);
  return current.is_complete() ? exit_for(current, gate) : Exit::kFailed;
}

Exit merge_reports(const Arguments& arguments) {
  const Destinations destinations(arguments, arguments.operands);
  std::vector<NamedReport> parts;
  for (const std::string& path : arguments.operands) parts.push_back({path, read_report(path)});
  const Merged merged = merge(std::move(parts));
  destinations.publish(merged.report);
  for (const std::string& overlap : merged.overlaps) note("overlap: " + overlap);
  for (const std::string& gap : merged.gaps) note("gap: " + gap);
  return merged.gaps.empty() ? exit_for(merged.report) : Exit::kFailed;
}

}  // namespace

Command compare_command() {
  return {.name = "compare",
          .summary = "Compare a report with its baseline; exit 4 if a case is slower",
          .operands = "BASE.json... NEW.json",
          .min_operands = 2,
          .max_operands = SIZE_MAX,
          .flags = gate_flags() + Destinations::flags(),
          .examples =
              "  fmha-bench compare main.json branch.json --markdown summary.md\n"
              "  fmha-bench compare h100.json h200.json --relative-to cudnn --threshold 5",
          .run = compare_reports};
}

Command report_command() {
  return {.name = "report",
          .summary = "Merge reports, and write them in other formats",
          .operands = "REPORT.json...",
          .min_operands = 1,
          .max_operands = SIZE_MAX,
          .flags = Destinations::flags(),
          .examples =
              "  fmha-bench report run.json --html run.html\n"
              "  fmha-bench report shard-*.json --json all.json",
          .run = merge_reports};
}

}  // namespace fmha
