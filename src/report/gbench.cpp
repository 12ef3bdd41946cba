#include <fmt/core.h>

#include "core/text.hpp"
#include "report/formats.hpp"
#include "results/json.hpp"

namespace fmha {
namespace {

/// Its readers take any entry for a measurement, so a result with no time is left out.
std::string entry_of(const Result& result, const Timing& timing, size_t index) {
  std::string entry = fmt::format(
      R"(    {{"name": {0}, "run_name": {0}, "family_index": {1}, "per_family_instance_index": 0, )"
      R"("run_type": "iteration", "repetitions": 1, "repetition_index": 0, "threads": 1, "iterations": {2}, )"
      R"("real_time": {3}, "cpu_time": {3}, "time_unit": "us", "label": {4})",
      json_string(result.id), index, timing.calls_per_sample * std::ssize(timing.samples_us), timing.median_us,
      json_string(result.kernel));
  if (result.work)
    entry += fmt::format(R"(, "bytes_per_second": {}, "tflops": {})", *gbps_of(result) * 1e9, *tflops_of(result));
  return entry + "}";
}

}  // namespace

std::string write_gbench(const Report& report, const std::optional<Gate>& /*gate*/) {
  std::vector<std::string> entries;
  for (const Result& result : report.results)
    if (result.timing) entries.push_back(entry_of(result, *result.timing, entries.size()));
  const std::string context = fmt::format(
      R"("date": {}, "executable": "fmha-bench", "num_cpus": {}, "mhz_per_cpu": 0, "cpu_scaling_enabled": false, )"
      R"("caches": [], "library_build_type": "release", "device": {})",
      json_string(report.environment.started_at), report.environment.cores, json_string(report.device_name()));
  return fmt::format("{{\n  \"context\": {{{}}},\n  \"benchmarks\": [\n{}\n  ]\n}}\n", context, join(entries, ",\n"));
}

}  // namespace fmha
