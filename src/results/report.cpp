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

/// Best first.
std::vector<MeanSpeedup> means_of(const std::vector<Result>& results,
                                  const std::vector<std::optional<double>>& speedups) {
  std::map<std::string, std::vector<double>> by_variant;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!speedups[i]) continue;
    const Request& request = results[i].request;
    by_variant[variant_name(results[i])].push_back(*speedups[i]);
    if (request.kernel == kAutoKernel) by_variant[name_with(request.kernel, request.tuning)].push_back(*speedups[i]);
  }
  std::vector<MeanSpeedup> means;
  for (const auto& [variant, values] : by_variant) means.push_back(mean_of(variant, values));
  std::ranges::stable_sort(means, std::greater(), &MeanSpeedup::geometric_mean);
  return means;
}

}  // namespace

std::string tool_version() { return FMHA_VERSION; }

std::string describe_flag(const Method& method, const std::string& flag) {
  return method.contains(flag) ? fmt::format("with --{} {}", flag, method.at(flag)) : "without --" + flag;
}

bool is_timed_on_file(const Method& method) { return method.contains("time-on") && method.at("time-on") == "inputs"; }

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

std::vector<std::optional<Rival>> rivals_of(const std::vector<Result>& results) {
  std::map<std::string, std::map<std::string, double>> best_us;  // by problem, then by kernel
  for (const Result& result : results)
    if (result.problem && has_time(result)) {
      double& best = best_us[id_of(*result.problem)].emplace(result.kernel, result.timing->median_us).first->second;
      best = std::min(best, result.timing->median_us);
    }
  std::vector<std::optional<Rival>> rivals;
  for (const Result& result : results) {
    std::optional<Rival>& rival = rivals.emplace_back();
    if (!result.problem || !has_time(result)) continue;
    for (const auto& [kernel, us] : best_us.at(id_of(*result.problem)))
      if (const double speedup = us / result.timing->median_us;
          kernel != result.kernel && (!rival || speedup < rival->speedup))
        rival = {kernel, speedup};
  }
  return rivals;
}

int64_t Summary::failures() const {
  int64_t total = 0;
  for (const auto& [status, number] : counts) total += is_failure(status) ? number : 0;
  return total;
}

Summary summarize(const std::vector<Result>& results) {
  Summary summary{.speedups = means_of(results, speedups_over(kPeerKernel, results))};
  std::vector<std::optional<double>> over_fastest;
  bool has_other_rival = false;
  const std::vector<std::optional<Rival>> rivals = rivals_of(results);
  for (size_t i = 0; i < results.size(); ++i) {
    ++summary.counts[results[i].status];
    over_fastest.push_back(rivals[i] ? std::optional(rivals[i]->speedup) : std::nullopt);
    has_other_rival |= rivals[i] && rivals[i]->kernel != kPeerKernel && results[i].kernel != kPeerKernel;
  }
  if (has_other_rival) summary.speedups_over_fastest = means_of(results, over_fastest);
  return summary;
}

}  // namespace fmha
