#include "run/estimate.hpp"

#include <algorithm>

#include "candidates/builtin/family.hpp"
#include "check/trial.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

// Round figures, a little on the slow side.
constexpr double kHostBytesPerCoreSecond = 1e9;
constexpr double kBusBytesPerSecond = 8e9;
constexpr double kGpuFlopsPerSecond = 3e14;
constexpr double kTimingSeconds = 0.3;
constexpr double kTimedCalls = 12;
constexpr double kSimulatedFlopsPerCoreSecond = 2e8;
constexpr double kSimulatedTileRows = 64;  // a kernel computes whole tiles, however few rows there are
constexpr double kFixedHostBytes = 200e6;  // staging and the reference's scratch

struct TensorBytes {
  double inputs;
  double rearranged;  ///< the host holds these twice
  double outputs;
  double rows;
};

TensorBytes tensor_bytes(const Problem& problem) {
  const auto product = [](auto... sizes) { return (static_cast<double>(sizes) * ...); };
  const double rows = product(problem.batch, problem.heads, problem.sq);
  const double keys = product(problem.batch, problem.kv_heads, problem.sk + problem.page_size);
  const double k = product(keys, problem.hd, element_bytes(problem.kv_dtype()));
  const double v = product(keys, problem.hdv, element_bytes(problem.kv_dtype()));
  const double own_v = problem.shared_kv ? 0 : v;
  const double lists = product(problem.batch, problem.sq, problem.topk, sizeof(int32_t));
  const bool copies_v = problem.is_paged() || problem.shared_kv || problem.v_layout == VLayout::kTransposed;
  return {.inputs = product(rows, problem.hd, element_bytes(problem.dtype)) + k + own_v + lists,
          .rearranged = (problem.is_paged() ? k : 0) + (copies_v ? v : 0),
          .outputs = product(rows, problem.hdv, element_bytes(problem.o_dtype())) + product(rows, sizeof(float)),
          .rows = rows};
}

double call_seconds(const Problem& problem, const DeviceSpec& device) {
  const auto sq = static_cast<double>(problem.sq);
  const double rows = static_cast<double>(problem.group()) * sq;
  const double flops_per_row = 2 * static_cast<double>(problem.batch) * static_cast<double>(problem.kv_heads) *
                               static_cast<double>(longest_row(problem)) *
                               static_cast<double>(problem.hd + problem.hdv);
  if (!device.simulated) return rows * flops_per_row / kGpuFlopsPerSecond;
  return std::max(rows, kSimulatedTileRows) * flops_per_row / kSimulatedFlopsPerCoreSecond / usable_cores();
}

}  // namespace

JobEstimate estimate_job(const Job& job, const RunOptions& options, const DeviceSpec& device) {
  const TensorBytes bytes = tensor_bytes(job.problem);
  const bool timed = options.timing && !device.simulated;
  const bool loaded = !options.load_path.empty();
  const double trials = (loaded ? 1 : static_cast<double>(patterns_named(options.inputs).size())) + (timed ? 1 : 0);
  const double cores = usable_cores();

  const double reference = std::min(full_reference_cost(job.problem), loaded ? kFileBudget : kPatternBudget);
  const double shared_seconds =
      trials * (reference_seconds(reference) + bytes.inputs / kHostBytesPerCoreSecond / cores +
                bytes.inputs / kBusBytesPerSecond);
  const double launches =
      trials + static_cast<double>(std::max<int64_t>(1, options.schedules - 1)) + (timed ? kTimedCalls : 0);
  const double seconds_each = launches * call_seconds(job.problem, device) +
                              trials * bytes.outputs / kBusBytesPerSecond + (timed ? kTimingSeconds : 0);

  const double device_bytes = bytes.inputs + bytes.outputs * (timed ? 2 : 1);
  const double answers = answer_bytes(job.problem) + bytes.rows * sizeof(int64_t);
  return {.host_bytes = bytes.inputs + bytes.rearranged + bytes.outputs + answers + kFixedHostBytes +
                        (device.simulated ? device_bytes : 0),
          .device_bytes = device_bytes,
          .seconds = shared_seconds + static_cast<double>(job.entrants.size()) * seconds_each};
}

std::vector<KernelSource> kernel_sources_of(const Job& job, const DeviceSpec& device) {
  std::vector<KernelSource> sources;
  for (const Entrant& entrant : job.entrants) {
    const Family* family = find_family(entrant.kernel);
    if (family == nullptr) continue;
    if (const auto plan = make_plan(*family, job.problem, entrant.tuning, device))
      for (const Launch& launch : plan->launches) sources.push_back(launch.kernel);
  }
  return sources;
}

}  // namespace fmha
