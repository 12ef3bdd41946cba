#include <algorithm>

#include "cli/command.hpp"
#include "cli/options.hpp"
#include "cli/outputs.hpp"
#include "core/console.hpp"
#include "core/text.hpp"
#include "probes/probe.hpp"
#include "run/probe.hpp"
#include "sweep/cases.hpp"
#include "sweep/running.hpp"
#include "sweep/sources.hpp"

namespace fmha {
namespace {

/// In the pipeline's order; all of them, if none is named.
std::vector<const Probe*> chosen_probes(const std::vector<std::string>& named) {
  std::vector<std::string> names;
  std::vector<const Probe*> chosen;
  for (const Probe& probe : probes()) {
    names.emplace_back(probe.name);
    if (named.empty() || std::ranges::count(named, probe.name) > 0) chosen.push_back(&probe);
  }
  for (const std::string& name : named)
    if (std::ranges::count(names, name) == 0)
      throw InputError("there is no probe '{}': {}", name, suggest(name, names));
  return chosen;
}

std::string details(const Report& report) {
  std::string text;
  for (const Result& result : report.results) {
    if (!result.notes.empty()) text += fmt::format("\n{}\n  {}\n", result.id, join(result.notes, "\n  "));
    if (!result.problem || !result.check) continue;
    text += fmt::format("\n{}\n", result.id);
    for (const Comparison& each : result.check->comparisons)
      text += fmt::format("  O ({}): {}, cosine {:.6f}, {} NaN, error {:.2f} of its bound\n", each.inputs,
                          each.passed ? "right" : "WRONG", each.cosine, each.nan_count, each.worst_ratio);
  }
  const auto broken = std::ranges::find_if(report.results, is_failure, &Result::status);
  if (broken != report.results.end()) text += fmt::format("\nThe first stage that breaks is {}.\n", broken->id);
  return text;
}

Exit probe(const Arguments& arguments) {
  const std::vector<const Probe*> chosen = chosen_probes(arguments.operands);
  const Settings settings = settings_of(arguments);
  const SessionOptions where = session_options(settings, arguments);
  RunOptions options = run_options(settings, arguments);
  options.timing.reset();
  const Destinations destinations(arguments);
  const SourceFiles sources = kernel_sources(arguments);

  Session session(where, [&](std::shared_ptr<Device> on) { return probe_runner(std::move(on), options, sources); });
  session.announce();
  Report report = session.new_report();
  report.environment.nvrtc_version = nvrtc_version(session.device().arch);
  if (const Setting* folder = arguments.find("kernel-dir")) report.method["kernel-dir"] = folder->only();

  std::vector<std::string> names;
  std::vector<KernelSource> kernels;
  for (const Probe* each : chosen) {
    names.emplace_back(each->name);
    for (const ProbeKernel& kernel : each->kernels) kernels.push_back(plan_probe(kernel).launches.front().kernel);
  }
  precompile(kernels, session.device().arch, sources);
  const bool finished = run_named(session, "probe", names, report);
  if (!finished) return destinations.publish_interrupted(report);
  destinations.publish(report);
  print(details(report), destinations.table_stream());
  return exit_for(report);
}

}  // namespace

Command probe_command() {
  const Flags edited{{"kernel-dir", "DIR", "Build the stages from an edited copy of kernels/", "Kernels"}};
  return {.name = "probe",
          .summary = "Run the stages of the Blackwell pipeline alone, and name the first that breaks",
          .operands = "[NAME...]",
          .max_operands = probes().size(),
          .flags = key_flags({"device", "timeout", "schedule-seed"}) + edited + session_flags() + Destinations::flags(),
          .examples =
              "  fmha-bench probe                       # all that 'list probes' shows\n"
              "  fmha-bench probe qk smem-p --kernel-dir my-kernels",
          .run = probe};
}

}  // namespace fmha
