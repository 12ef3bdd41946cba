#include "sweep/estimate.hpp"

#include <algorithm>

#include "check/trial.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

// Round figures, a little on the slow side.
constexpr double kHostBytesPerCoreSecond = 1e9;
constexpr double kBusBytesPerSecond = 8e9;
constexpr double kGpuFlopsPerSecond = 3e14;
constexpr double kTimingSeconds = 0.3;
constexpr double kSampleSeconds = 3;
constexpr double kTimedCalls = 12;
constexpr double kSimulatedFlopsPerCoreSecond = 8e9;
constexpr double kSimulatedTileRows = 64;  // a kernel computes whole tiles, however few rows there are
constexpr double kFixedHostBytes = 200e6;  // staging and the reference's scratch

struct TensorBytes {
  double inputs = 0;
  double rearranged = 0;  ///< the host holds these in their dense form too
  double outputs = 0;
};

TensorBytes tensor_bytes(const Problem& problem) {
  TensorBytes total;
  for (const TensorSpec& tensor : tensors_of(problem)) {
    if (tensor.role == Role::kLengths) continue;  // only plug-ins get these
    const auto bytes = static_cast<double>(tensor.padded_bytes());
    if (tensor.placement != Placement::kAlias) (tensor.is_output() ? total.outputs : total.inputs) += bytes;
    if (tensor.placement != Placement::kDense) total.rearranged += bytes;
  }
  if (problem.has_block_scales())  // the values that its bytes stand for
    total.rearranged += static_cast<double>(problem.batch * problem.all_keys() * problem.kv_heads) *
                        static_cast<double>(problem.key_and_value_bytes());
  if (problem.mxfp8) total.rearranged += element_bytes(DType::kBf16) * total.inputs;
  return total;
}

double call_seconds(const Problem& problem, const DeviceSpec& device) {
  const auto sq = static_cast<double>(problem.sq);
  const double rows = static_cast<double>(problem.group()) * sq;
  const double flops_per_row = 2 * static_cast<double>(problem.batch) * static_cast<double>(problem.kv_heads) *
                               static_cast<double>(longest_row(problem)) *
                               static_cast<double>(problem.hd + problem.hdv);
  if (!device.capabilities().counts_work) return rows * flops_per_row / kGpuFlopsPerSecond;
  return std::max(rows, kSimulatedTileRows) * flops_per_row / kSimulatedFlopsPerCoreSecond / usable_cores();
}

}  // namespace

Estimate estimate_group(const CaseGroup& group, const RunOptions& options, const DeviceSpec& device) {
  const Problem& problem = group.front().problem.value();
  const TensorBytes bytes = tensor_bytes(problem);
  if (options.predicts_only)  // a sample leaves the inputs untouched
    return {.host_bytes = bytes.outputs + kFixedHostBytes,
            .seconds = kSampleSeconds * static_cast<double>(group.size())};
  const bool timed = options.timing && device.capabilities().measures_time;
  const bool loaded = !options.load_path.empty();
  const double trials =
      (loaded ? 1 : static_cast<double>(patterns_for(problem, options.inputs).size())) + (timed ? 1 : 0);
  const double cores = usable_cores();

  const double reference = std::min(full_reference_cost(problem), loaded ? kFileBudget : kPatternBudget);
  const double shared_seconds =
      trials * (reference_seconds(reference) + bytes.inputs / kHostBytesPerCoreSecond / cores +
                bytes.inputs / kBusBytesPerSecond);
  const double launches =
      trials + static_cast<double>(std::max<int64_t>(1, options.schedules - 1)) + (timed ? kTimedCalls : 0);
  const double seconds_each = launches * call_seconds(problem, device) + trials * bytes.outputs / kBusBytesPerSecond +
                              (timed ? kTimingSeconds : 0);

  const double device_bytes = bytes.inputs + bytes.outputs * (timed ? 2 : 1);
  const double answers = answer_bytes(problem) + static_cast<double>(row_count(problem)) * sizeof(int64_t);
  return {.host_bytes = bytes.inputs + bytes.rearranged + bytes.outputs + answers + kFixedHostBytes +
                        (device.capabilities().uses_host_memory ? device_bytes : 0),
          .device_bytes = device_bytes,
          .seconds = shared_seconds + static_cast<double>(group.size()) * seconds_each};
}

void require_memory(const std::vector<CaseGroup>& groups, const RunOptions& options, const DeviceSpec& device,
                    int64_t host_bytes) {
  for (const CaseGroup& group : groups) {
    const Problem& problem = group.front().problem.value();
    const Estimate estimate = estimate_group(group, options, device);
    const auto require = [&](double needed, int64_t available, std::string_view owner) {
      if (needed > static_cast<double>(available))
        throw InputError("{} needs {} of memory and {} has {}: lower {}{}{}--batch, --heads, --sq or --sk",
                         id_of(problem), format_bytes(needed), owner, format_bytes(static_cast<double>(available)),
                         problem.page_size > problem.sk ? "--page-size, " : "", problem.has_topk() ? "--topk, " : "",
                         problem.has_extra_cache() ? "--extra-sk, --extra-topk, " : "");
    };
    if (!device.capabilities().uses_host_memory) require(estimate.device_bytes, device.memory_bytes, device.id);
    require(estimate.host_bytes, host_bytes, "the host");
  }
}

}  // namespace fmha
