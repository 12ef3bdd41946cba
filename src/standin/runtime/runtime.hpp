#pragma once

#include <driver_types.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "results/record.hpp"
#include "sim/simulated_device.hpp"
#include "standin/exec/handover.hpp"
#include "standin/runtime/fatbin.hpp"

/// NVIDIA's runtime API on the simulator. Every stream is the same one, and a launch ends before its call returns.
namespace fmha::cudart {

inline constexpr uint32_t kSharedBytesWithoutOptIn = 48 << 10;

/// The device code of one source file.
struct Binary {
  std::vector<EmbeddedPtx> ptx;
  std::optional<sim::LoadedModule> module;
  int loaded_arch = 0;
};

/// What `cudaFuncSetAttribute` has set.
struct KernelAttributes {
  std::optional<int> dynamic_shared_limit;
  Dim3 required_cluster{};
  bool allows_large_clusters = false;
  int shared_carveout = -1;
};

/// A kernel or a device variable, which the program knows by a host address.
struct Symbol {
  Binary* binary = nullptr;
  std::string name;
  std::optional<KernelHandle> kernel;
  KernelAttributes attributes;
};

/// A call that NVIDIA's runtime would fail with this code.
class ApiError : public Error {
 public:
  template <class... Args>
  ApiError(cudaError_t error, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), code(error) {}

  cudaError_t code;
};

class Runtime {
 public:
  Binary& add_binary(const void* wrapper) { return binaries_.emplace_back(Binary{embedded_ptx(wrapper)}); }
  void add_symbol(const void* host, Binary& binary, const char* name) { symbols_[host] = {&binary, name}; }
  Symbol& symbol(const void* host);

  /// Inside fmha-bench, for a plug-in: launches go to the worker's device, which waits for them and reports.
  void attach(sim::SimulatedDevice& device);
  /// Unless one is attached it is made on first use, when the program has registered its PTX.
  sim::SimulatedDevice& device();
  const sim::Program& program_of(const void* kernel) { return device().program(handle_of(symbol(kernel))); }
  DeviceAddress address_of_variable(const void* host);

  int dynamic_shared_limit(const void* kernel);
  /// The cluster size that a launch gets. Throws ApiError if the kernel's attributes forbid it.
  Dim3 cluster_of(const void* kernel, const Dim3& requested);

  /// `cudaDeviceReset`: frees the program's buffers, and forgets its loaded code and the attributes set on it.
  void reset();

  /// Reports the launch to `fmha-bench exec`, also if it is refused.
  void launch(const void* kernel, const LaunchShape& shape, void** arguments);
  /// Tells fmha-bench how a kernel, or a call of the runtime, went.
  void report(const Symbol& kernel, Result result);

  /// After a kernel has faulted or hung, every call fails until the device is reset, as on a GPU.
  cudaError_t sticky_error = cudaSuccess;
  std::set<DeviceAddress> allocations;

 private:
  sim::LoadedModule& module_of(Binary& binary);
  KernelHandle handle_of(Symbol& kernel);
  Outcome run(const void* kernel, LaunchShape shape, void** arguments);

  std::deque<Binary> binaries_;
  std::map<const void*, Symbol> symbols_;
  std::string results_path_;
  std::unique_ptr<sim::SimulatedDevice> device_;
  sim::SimulatedDevice* attached_ = nullptr;
};

/// Runs an entry point under the runtime's lock. An exception becomes a message and the thread's last error.
cudaError_t call(const std::function<void(Runtime&)>& body);

/// The same, even after a sticky error.
cudaError_t call_always(const std::function<void(Runtime&)>& body);

cudaError_t& last_error();

}  // namespace fmha::cudart
