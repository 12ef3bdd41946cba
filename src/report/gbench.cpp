#include <nlohmann/json.hpp>

#include "report/formats.hpp"
#include "results/json_layout.hpp"

namespace fmha {
namespace {

using Json = nlohmann::ordered_json;

Json entry_of(const Result& result, const Timing& timing, size_t index) {
  Json entry{{"name", result.id},
             {"run_name", result.id},
             {"family_index", index},
             {"per_family_instance_index", 0},
             {"run_type", "iteration"},
             {"repetitions", 1},
             {"repetition_index", 0},
             {"threads", 1},
             {"iterations", timing.calls_per_sample * std::ssize(timing.samples_us)},
             {"real_time", timing.median_us},
             {"cpu_time", timing.median_us},
             {"time_unit", "us"},
             {"label", result.kernel}};
  if (result.work) entry.update({{"bytes_per_second", *gbps_of(result) * 1e9}, {"tflops", *tflops_of(result)}});
  return entry;
}

}  // namespace

std::string write_gbench(const Report& report, const std::optional<Gate>& /*gate*/) {
  Json entries = Json::array();
  // Its readers take any entry for a measurement, so a result with no time is left out.
  for (const Result& result : report.results)
    if (result.timing) entries.push_back(entry_of(result, *result.timing, entries.size()));
  const Json context{{"date", report.environment.started_at}, {"executable", "fmha-bench"},
                     {"num_cpus", report.environment.cores},  {"mhz_per_cpu", 0},
                     {"cpu_scaling_enabled", false},          {"caches", Json::array()},
                     {"library_build_type", "release"},       {"device", report.device_name()}};
  return indented_json({{"context", context}, {"benchmarks", entries}});
}

}  // namespace fmha
