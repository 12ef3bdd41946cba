#include "results/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"

namespace fmha {
namespace {

bool has_time(const Result& result) { return result.timing && result.timing->median_us > 0; }

MeanSpeedup mean_of(const std::string& variant, const std::vector<double>& speedups) {
  double log_sum = 0;
  for (const double speedup : speedups) log_sum += std::log(speedup);
  return {.variant = variant,
          .geometric_mean = std::exp(log_sum / static_cast<double>(speedups.size())),
          .lowest = std::ranges::min(speedups),
          .problems = std::ssize(speedups)};
}

std::string name_with(const std::string& kernel, const Tuning& tuning) {
  return tuning.empty() ? kernel : kernel + " " + describe(tuning);
}

}  // namespace

std::string tool_version() { return FMHA_VERSION; }

std::string result_id(const Problem& problem, std::string_view kernel, const Tuning& requested) {
  std::string id = fmt::format("{}.{}", id_of(problem), kernel);
  for (const auto& [name, value] : requested) id += fmt::format(".{}{}", name, value);
  return id;
}

std::string describe(const Tuning& tuning) {
  std::vector<std::string> parts;
  for (const auto& [name, value] : tuning) parts.push_back(fmt::format("{}={}", name, value));
  return join(parts, " ");
}

std::string variant_name(const Result& result) { return name_with(result.kernel, result.request.tuning); }

std::optional<double> tflops_of(const Result& result) {
  if (!result.work || !has_time(result)) return std::nullopt;
  return static_cast<double>(result.work->flops) / result.timing->median_us / 1e6;
}

std::optional<double> gbps_of(const Result& result) {
  if (!result.work || !has_time(result)) return std::nullopt;
  return static_cast<double>(result.work->bytes) / result.timing->median_us / 1e3;
}

std::vector<std::optional<double>> speedups_over(std::string_view peer, const std::vector<Result>& results) {
  std::map<std::string, double> peer_us;
  for (const Result& result : results)
    if (result.kernel == peer && result.problem && has_time(result))
      peer_us.emplace(id_of(*result.problem), result.timing->median_us);

  std::vector<std::optional<double>> speedups;
  for (const Result& result : results) {
    std::optional<double>& speedup = speedups.emplace_back();
    if (result.kernel == peer || !result.problem || !has_time(result)) continue;
    if (const auto found = peer_us.find(id_of(*result.problem)); found != peer_us.end())
      speedup = found->second / result.timing->median_us;
  }
  return speedups;
}

int64_t Summary::failures() const {
  int64_t total = 0;
  for (const auto& [status, number] : counts) total += is_failure(status) ? number : 0;
  return total;
}

Summary summarize(const std::vector<Result>& results) {
  Summary summary;
  std::map<std::string, std::vector<double>> by_variant;
  const std::vector<std::optional<double>> speedups = speedups_over(kPeerKernel, results);
  for (size_t i = 0; i < results.size(); ++i) {
    const Result& result = results[i];
    ++summary.counts[result.status];
    if (!speedups[i]) continue;
    by_variant[variant_name(result)].push_back(*speedups[i]);
    if (result.request.kernel == kAutoKernel)
      by_variant[name_with(result.request.kernel, result.request.tuning)].push_back(*speedups[i]);
  }
  for (const auto& [variant, values] : by_variant) summary.speedups.push_back(mean_of(variant, values));
  std::ranges::stable_sort(summary.speedups, std::greater(), &MeanSpeedup::geometric_mean);
  return summary;
}

}  // namespace fmha
