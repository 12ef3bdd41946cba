#include "standin/runtime/runtime.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <mutex>

#include "core/file.hpp"
#include "core/text.hpp"
#include "results/json.hpp"
#include "results/outcome.hpp"
#include "sim/launch/shape.hpp"
#include "sim/ptx/names.hpp"

namespace fmha::cudart {
namespace {

int arch_for(const std::deque<Binary>& binaries) {
  int newest = 0;
  for (const Binary& binary : binaries)
    for (const EmbeddedPtx& ptx : binary.ptx) newest = std::max(newest, ptx.arch);
  const std::vector<ArchSpec> archs = simulated_archs();
  const auto fitting = std::ranges::lower_bound(archs, newest, {}, &ArchSpec::number);
  return (fitting != archs.end() ? *fitting : archs.back()).number;
}

cudaError_t code_of(const std::exception& error) {
  if (const auto* known = dynamic_cast<const ApiError*>(&error)) return known->code;
  return dynamic_cast<const EnvironmentError*>(&error) != nullptr ? cudaErrorUnknown : cudaErrorInvalidValue;
}

}  // namespace

Symbol& Runtime::symbol(const void* host) {
  const auto found = symbols_.find(host);
  if (found == symbols_.end())
    throw ApiError(cudaErrorInvalidSymbol, "{} is no kernel or device variable of the program", host);
  return found->second;
}

void Runtime::attach(sim::SimulatedDevice& device) {
  if (std::exchange(attached_, &device) == &device) return;
  for (Binary& binary : binaries_) binary.module.reset();
  for (auto& [host, symbol] : symbols_) symbol.kernel.reset();
  allocations.clear();
}

sim::SimulatedDevice& Runtime::device() {
  if (attached_ != nullptr) return *attached_;
  if (device_ == nullptr) {
    exec::Handover handover = exec::Handover::from_environment();
    if (handover.simulator.arch == exec::kArchOfProgram) handover.simulator.arch = arch_for(binaries_);
    handover.simulator.print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };
    results_path_ = handover.results_path;
    device_ = std::make_unique<sim::SimulatedDevice>(handover.simulator);
  }
  return *device_;
}

sim::LoadedModule& Runtime::module_of(Binary& binary) {
  if (binary.module) return *binary.module;
  const int arch = device().spec().arch;
  const EmbeddedPtx* best = nullptr;
  for (const EmbeddedPtx& ptx : binary.ptx)
    if (ptx.arch / 10 <= arch / 10 && (best == nullptr || ptx.arch > best->arch)) best = &ptx;
  if (best == nullptr)
    throw ApiError(cudaErrorNoKernelImageForDevice,
                   "the program has no PTX for {0}: build it with `-gencode arch=compute_{1},code=compute_{1}`",
                   device().spec().id, arch_spec(arch).target());
  binary.loaded_arch = best->arch;
  return binary.module.emplace(device().load_module(best->text()));
}

KernelHandle Runtime::handle_of(Symbol& kernel) {
  if (!kernel.kernel) kernel.kernel = device().load_entry(module_of(*kernel.binary), kernel.name);
  return *kernel.kernel;
}

DeviceAddress Runtime::address_of_variable(const void* host) {
  const Symbol& variable = symbol(host);
  const sim::GlobalAddresses& globals = module_of(*variable.binary).globals;
  if (!globals.contains(variable.name))
    throw ApiError(cudaErrorInvalidSymbol, "the PTX has no variable '{}'", variable.name);
  return globals.at(variable.name);
}

int Runtime::dynamic_shared_limit(const void* kernel) {
  const int64_t by_default = int64_t{kSharedBytesWithoutOptIn} - program_of(kernel).static_shared_bytes;
  return symbol(kernel).attributes.dynamic_shared_limit.value_or(static_cast<int>(by_default));
}

Dim3 Runtime::cluster_of(const void* kernel, const Dim3& requested) {
  constexpr uint64_t kMaxPortableCluster = 8;
  const KernelAttributes& attributes = symbol(kernel).attributes;
  const std::vector<uint64_t>& compiled = program_of(kernel).required_cluster;
  const Dim3 required = compiled.empty() ? attributes.required_cluster : sim::dim3_of(compiled);
  const Dim3 cluster = required == Dim3{} ? requested : required;
  if (sim::volume(cluster) == 0)
    throw ApiError(cudaErrorInvalidClusterSize, "a cluster's width, height and depth must all be set, and above 0");
  if (sim::volume(requested) > 1 && requested != cluster)
    throw ApiError(cudaErrorInvalidClusterSize, "the kernel requires clusters of {}x{}x{}, not {}x{}x{}", cluster[0],
                   cluster[1], cluster[2], requested[0], requested[1], requested[2]);
  if (sim::volume(cluster) > kMaxPortableCluster && !attributes.allows_large_clusters)
    throw ApiError(cudaErrorInvalidClusterSize,
                   "a cluster of {} blocks is over the portable {}: set cudaFuncAttributeNonPortableClusterSizeAllowed",
                   sim::volume(cluster), kMaxPortableCluster);
  return cluster;
}

void Runtime::reset() {
  for (const DeviceAddress address : std::exchange(allocations, {})) device().release(address);
  for (Binary& binary : binaries_) {
    if (!binary.module) continue;
    for (const auto& [name, address] : binary.module->globals) device().release(address);
    binary.module.reset();
  }
  for (auto& [host, symbol] : symbols_) symbol = {symbol.binary, symbol.name};
  sticky_error = last_error() = cudaSuccess;
}

Outcome Runtime::run(const void* kernel, LaunchShape shape, void** arguments) {
  const KernelHandle handle = handle_of(symbol(kernel));
  const sim::Program& program = device().program(handle);
  shape.cluster = cluster_of(kernel, shape.cluster);
  const int64_t limit = dynamic_shared_limit(kernel);
  if (shape.shared_bytes > limit)
    throw ApiError(cudaErrorInvalidValue,
                   "{} bytes of dynamic shared memory, over the kernel's limit of {}: raise "
                   "cudaFuncAttributeMaxDynamicSharedMemorySize",
                   shape.shared_bytes, limit);

  std::vector<std::vector<std::byte>> values;
  for (const sim::Symbol& parameter : program.parameters) {
    const auto* bytes = static_cast<const std::byte*>(arguments[values.size()]);
    values.emplace_back(bytes, bytes + parameter.bytes);
  }
  device().enqueue(handle, shape, values);
  return attached_ != nullptr ? Outcome{} : device().finish();
}

void Runtime::launch(const void* kernel, const LaunchShape& shape, void** arguments) {
  Symbol& entry = symbol(kernel);
  Result result{.status = Status::kPass, .counters = {{"launches", 1}}};
  try {
    record_outcome(run(kernel, shape, arguments), result);
  } catch (const Error& error) {
    report(entry, {.status = Status::kError, .reason = error.what()});
    throw;
  }
  if (result.status == Status::kFault) sticky_error = cudaErrorLaunchFailure;
  if (result.status == Status::kHang) sticky_error = cudaErrorLaunchTimeout;
  report(entry, std::move(result));
}

void Runtime::report(const Symbol& kernel, Result result) {
  if (attached_ != nullptr) return;
  // A template's instances share a name, and their symbols run to pages.
  result.id = result.kernel = sim::ptx::source_name(kernel.name);
  if (result.kernel != kernel.name)
    result.id += fmt::format("-{:08x}", static_cast<uint32_t>(std::hash<std::string>()(kernel.name)));
  result.device = device().spec().id;
  const FileDescriptor file(open(results_path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file || !file.write_all(std::string(trim(to_json_line(result))) + '\n'))
    throw EnvironmentError("cannot report to fmha-bench: {}", last_system_error());
}

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t call(const std::function<void(Runtime&)>& body) {
  cudaError_t sticky_error = cudaSuccess;
  const cudaError_t result = call_always([&](Runtime& runtime) {
    sticky_error = runtime.sticky_error;
    if (sticky_error == cudaSuccess) body(runtime);
  });
  return sticky_error == cudaSuccess ? result : last_error() = sticky_error;
}

cudaError_t call_always(const std::function<void(Runtime&)>& body) {
  // Never destroyed: a program may free its buffers from its own static destructors.
  static Runtime& runtime = *new Runtime;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  try {
    body(runtime);
    return cudaSuccess;
  } catch (const std::exception& error) {
    std::fputs(fmt::format("fmha-bench: a CUDA call failed: {}\n", printable(error.what())).c_str(), stderr);
    return last_error() = code_of(error);
  }
}

}  // namespace fmha::cudart

extern "C" void fmhaAttachDevice(fmha::sim::SimulatedDevice* device) {
  fmha::cudart::call([&](fmha::cudart::Runtime& runtime) { runtime.attach(*device); });
}
