#include "standin/driver/launch.hpp"

#include <algorithm>
#include <cstdlib>
#include <span>

#include "results/outcome.hpp"
#include "sim/launch/shape.hpp"
#include "standin/driver/card.hpp"

namespace fmha::driver {
namespace {

using ArgumentBytes = std::vector<std::vector<std::byte>>;

struct CheckedLaunch {
  std::shared_ptr<Kernel> kernel;
  LaunchShape shape;
  ArgumentBytes arguments;
};

/// The arguments as one buffer, laid out as the kernel's parameters are.
std::span<const std::byte> packed_arguments(void** extra) {
  const std::byte* bytes = nullptr;
  size_t size = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) bytes = static_cast<const std::byte*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) size = required(static_cast<const size_t*>(extra[1]));
  }
  return {bytes, bytes != nullptr ? size : 0};
}

ArgumentBytes copy_arguments(const sim::Program& program, void** arguments, void** extra) {
  const std::span<const std::byte> packed = packed_arguments(extra);
  ArgumentBytes values;
  for (const sim::Symbol& parameter : program.parameters) {
    if (arguments != nullptr ? arguments[values.size()] == nullptr : parameter.offset + parameter.bytes > packed.size())
      throw InputError("the launch gives no value for the kernel's argument {}", values.size());
    const std::byte* bytes =
        arguments != nullptr ? static_cast<const std::byte*>(arguments[values.size()]) : &packed[parameter.offset];
    values.emplace_back(bytes, bytes + parameter.bytes);
  }
  return values;
}

LaunchShape checked_shape_for(Card& card, Kernel& kernel, LaunchShape shape) {
  shape.cluster = kernel.cluster_for(shape.cluster);
  if (std::cmp_greater(shape.shared_bytes, kernel.dynamic_shared_limit()))
    throw InputError(
        "{} bytes of dynamic shared memory, over the kernel's limit of {}: raise "
        "cudaFuncAttributeMaxDynamicSharedMemorySize",
        shape.shared_bytes, kernel.dynamic_shared_limit());
  sim::checked_shape(kernel.program(), shape, card.device().spec());
  return shape;
}

/// Puts back what buffers held before a launch, and returns what the launch had left in them.
sim::GlobalMemory::Contents undo(sim::GlobalMemory& memory, sim::GlobalMemory::Contents originals) {
  for (auto& [address, bytes] : originals)
    std::swap_ranges(bytes.begin(), bytes.end(), memory.locate(address, bytes.size()));
  return originals;
}

std::optional<uint64_t> first_difference(sim::GlobalMemory& memory, const sim::GlobalMemory::Contents& earlier) {
  for (const auto& [address, bytes] : earlier) {
    const auto differs = std::mismatch(bytes.begin(), bytes.end(), memory.locate(address, bytes.size())).first;
    if (differs != bytes.end()) return address + (differs - bytes.begin());
  }
  return std::nullopt;
}

/// Runs the launch under each seed from the same memory, until one fails. The program goes on from the last run.
void run_under_schedules(Card& card, const CheckedLaunch& launch, Result& result) {
  sim::SimulatedDevice& device = card.device();
  const uint64_t first_seed = card.handover->simulator.schedule_seed;
  const int64_t runs = card.handover->replays_launches ? card.handover->schedules : 1;
  sim::GlobalMemory::Contents earlier;
  for (int64_t run = 0;; ++run) {
    const bool is_last = run + 1 == runs;
    card.mutes_printf = run > 0;
    device.set_schedule(first_seed + run);
    if (!is_last) device.memory().keep_originals();
    std::optional<sim::Watching> for_explainer;
    if (run == 0 && card.handover->explain) for_explainer.emplace(device.watchers(), card.explainer.start());
    if (run == 0 && card.handover->prediction) device.predict(*card.handover->prediction);
    device.enqueue(launch.kernel->handle(), launch.shape, launch.arguments);
    sim::GlobalMemory::Contents originals = device.memory().take_originals();

    result.counters = {{"launches", 1}};
    if (runs > 1) result.counters[std::string(exec::kReplaysCounter)] = run;
    record_outcome(device.finish(), result);
    if (for_explainer) card.explainer.finish(card, result);
    if (is_failure(result.status)) return;
    if (const auto address = result.notes.empty() ? first_difference(device.memory(), earlier) : std::nullopt)
      result.notes.push_back(fmt::format(
          "seeds {} and {} leave different bytes at {}. The program sees only the last seed's; to let it judge "
          "another's, pass that to --schedule-seed",
          first_seed + run - 1, first_seed + run, device.memory().name_of(*address)));
    if (is_last) return;
    device.synchronize();
    earlier = undo(device.memory(), std::move(originals));
  }
}

void run(Card& card, const CheckedLaunch& launch) {
  ++card.launch_count;
  if (card.is_attached()) return card.device().enqueue(launch.kernel->handle(), launch.shape, launch.arguments);
  Result result = launch.kernel->blank_result();
  result.status = Status::kPass;
  run_under_schedules(card, launch, result);
  if (card.handover->prediction && card.handover->prediction->samples) {
    if (!card.device().predicts_time()) result.notes.push_back(no_timing_model(card.device().spec()));
    result.counters = {{"launches", 1}};
    leave_unchecked(result);
  }
  if (const std::optional<InspectRequest>& request = card.handover->simulator.inspect; request && result.inspection) {
    count_launch(*result.inspection, request->launch, card.inspected_launches);
    save_values(*result.inspection, card.handover->inspect_dump_path);
  }
  if (result.status == Status::kFault) card.sticky_error = CUDA_ERROR_LAUNCH_FAILED;
  if (result.status == Status::kHang) card.sticky_error = CUDA_ERROR_LAUNCH_TIMEOUT;
  if (const char* test = std::getenv("PYTEST_CURRENT_TEST"); test != nullptr && is_failure(result.status))
    result.notes.push_back(fmt::format("launched by {}", test));
  card.report(std::move(result));
}

}  // namespace

LaunchShape shape_of(const CUlaunchConfig& config) {
  LaunchShape shape{.grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
                    .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
                    .shared_bytes = config.sharedMemBytes};
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) shape.cluster = {cluster.x, cluster.y, cluster.z};
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
      shape.is_dependent = attribute.value.programmaticStreamSerializationAllowed != 0;
  }
  return shape;
}

Task launch_task(Card& card, const void* handle, const CUlaunchConfig& config, void** arguments, void** extra) {
  CheckedLaunch launch{card.kernels.at(handle)};
  const sim::Program& program = card.device().program(launch.kernel->handle());
  try {
    launch.shape = checked_shape_for(card, *launch.kernel, shape_of(config));
    launch.arguments = copy_arguments(program, arguments, extra);
  } catch (const Error& error) {
    Result result = launch.kernel->blank_result();
    result.reason = error.what();
    card.report(std::move(result));
    throw;
  }
  return on_card([launch = std::move(launch)](Card& at_launch) { run(at_launch, launch); });
}

}  // namespace fmha::driver
