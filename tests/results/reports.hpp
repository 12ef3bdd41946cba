#pragma once

#include <algorithm>
#include <random>
#include <string>

#include "results/report.hpp"

namespace fmha {

/// Made-up samples about `us`, each off by `noise` as a share.
inline Timing timing_of(double us, double noise, std::mt19937& random) {
  Timing timing;
  for (int i = 0; i < 21; ++i) timing.samples_us.push_back(us * std::exp(noise * std::normal_distribution()(random)));
  std::ranges::sort(timing.samples_us);
  timing.median_us = timing.samples_us[10];
  return timing;
}

/// Passes with no time yet, for sk = 1, 2, ...
inline Report report_of(int cases, const std::string& device = "card") {
  Report report{.environment = {.devices = {{.name = device, .simulated = device == "simulator"}}},
                .method = {{"cache", "cold"}},
                .coverage = {.sweep = "sweep", .total = cases, .planned = cases}};
  for (int i = 0; i < cases; ++i) {
    const Problem problem{.sk = i + 1};
    report.results.push_back({.id = result_id(problem, "ours", {}),
                              .problem = problem,
                              .kernel = "ours",
                              .request = {.kernel = "ours", .position = i},
                              .status = Status::kPass,
                              .work = work_of(problem)});
  }
  return report;
}

}  // namespace fmha
