#include "standin/driver/module.hpp"

#include <utility>

#include "sim/launch/shape.hpp"
#include "sim/ptx/names.hpp"
#include "standin/driver/card.hpp"
#include "standin/driver/code_image.hpp"

namespace fmha::driver {

Module::Module(Card& card, const void* image) : card_(card) {
  const int arch = card.device().spec().arch;
  // Within a generation, PTX that is not newer than the card comes first.
  const auto rank = [&](const EmbeddedPtx& ptx) { return std::pair(ptx.arch <= arch, ptx.arch); };
  const std::vector<EmbeddedPtx> texts = embedded_ptx(image);
  const EmbeddedPtx* best = nullptr;
  for (const EmbeddedPtx& ptx : texts)
    if (ptx.arch / 10 <= arch / 10 && (best == nullptr || rank(ptx) > rank(*best))) best = &ptx;
  kernels_of_cubin_ = kernels_of_cubin(image);
  if (best == nullptr) return;
  ptx_ = best->text();
  ptx_arch_ = best->arch;
}

const sim::LoadedModule& Module::loaded() {
  if (std::exchange(generation_, card_.generation()) != card_.generation()) loaded_.reset();
  if (loaded_) return *loaded_;
  sim::SimulatedDevice& device = card_.device();
  if (!has_ptx())
    throw DriverError(CUDA_ERROR_NO_BINARY_FOR_GPU,
                      "it has no PTX for {0}: build it with `-gencode arch=compute_{1},code=compute_{1}`, and "
                      "without `-rdc`",
                      device.spec().id, device.spec().architecture().target());
  try {
    loaded_ = device.load_module(ptx_);
  } catch (const InputError& error) {
    const std::string reason = fmt::format("the simulator cannot read a module's PTX: {}", error.what());
    card_.report({.id = "module", .kernel = "module", .reason = reason});
    throw DriverError(CUDA_ERROR_INVALID_PTX, "{}", reason);
  }
  for (const auto& [name, address] : loaded_->globals) card_.add_allocation(address, FMHA_MEMORY_DEVICE);
  return *loaded_;
}

std::vector<std::string> Module::kernel_names() {
  if (!has_ptx()) return kernels_of_cubin_;
  std::vector<std::string> names;
  for (const auto& [name, function] : loaded().syntax.functions)
    if (function.is_entry) names.push_back(name);
  return names;
}

Result Kernel::blank_result() const {
  // A template's instances share a name, and their symbols run to pages.
  Result result{.id = sim::ptx::source_name(name_)};
  result.kernel = result.id;
  if (result.kernel != name_)
    result.id += fmt::format("-{:08x}", static_cast<uint32_t>(std::hash<std::string>()(name_)));
  return result;
}

void Kernel::forget_what_was_lost() {
  if (std::exchange(generation_, card_.generation()) == card_.generation()) return;
  handle_.reset();
  attributes_ = {};
}

KernelHandle Kernel::handle() {
  forget_what_was_lost();
  try {
    if (!handle_) handle_ = card_.device().load_entry(module_->loaded(), name_);
  } catch (const Error& error) {
    Result result = blank_result();
    result.reason = fmt::format("'{}' cannot run: {}", result.kernel, error.what());
    card_.report(result);
    throw DriverError(module_->has_ptx() ? CUDA_ERROR_INVALID_PTX : CUDA_ERROR_NO_BINARY_FOR_GPU, "{}", result.reason);
  }
  return *handle_;
}

const sim::Program& Kernel::program() {
  static const sim::Program kNone;
  return module_->has_ptx() ? card_.device().program(handle()) : kNone;
}

KernelAttributes& Kernel::attributes() {
  forget_what_was_lost();
  return attributes_;
}

int Kernel::dynamic_shared_limit() {
  const int by_default = kSharedBytesWithoutOptIn - static_cast<int>(program().static_shared_bytes);
  return attributes().dynamic_shared_limit.value_or(by_default);
}

Dim3 Kernel::required_cluster() {
  const std::vector<uint64_t>& compiled = program().required_cluster;
  return compiled.empty() ? attributes().required_cluster : sim::dim3_of(compiled);
}

Dim3 Kernel::cluster_for(const Dim3& requested) {
  constexpr uint64_t kMaxPortableCluster = 8;
  const Dim3 cluster = required_cluster() == Dim3{} ? requested : required_cluster();
  if (sim::volume(cluster) == 0)
    throw DriverError(CUDA_ERROR_INVALID_CLUSTER_SIZE,
                      "a cluster's width, height and depth must all be set, and above 0");
  if (sim::volume(requested) > 1 && requested != cluster)
    throw DriverError(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the kernel requires clusters of {}x{}x{}, not {}x{}x{}",
                      cluster[0], cluster[1], cluster[2], requested[0], requested[1], requested[2]);
  if (sim::volume(cluster) > kMaxPortableCluster && !attributes().allows_large_clusters)
    throw DriverError(
        CUDA_ERROR_INVALID_CLUSTER_SIZE,
        "a cluster of {} blocks is over the portable {}: set cudaFuncAttributeNonPortableClusterSizeAllowed",
        sim::volume(cluster), kMaxPortableCluster);
  return cluster;
}

int Kernel::ctas_per_sm(uint64_t threads, size_t dynamic_shared_bytes) {
  if (std::cmp_greater(dynamic_shared_bytes, dynamic_shared_limit())) return 0;
  return sim::ctas_per_sm(program(), threads, dynamic_shared_bytes, card_.device().spec());
}

}  // namespace fmha::driver
