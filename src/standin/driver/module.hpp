#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "results/record.hpp"
#include "sim/simulated_device.hpp"

namespace fmha::driver {

class Card;

inline constexpr int kSharedBytesWithoutOptIn = 48 << 10;
inline constexpr int kRegistersPerSm = 64 << 10;

/// A module or a library: with one card and one context, they are the same.
class Module {
 public:
  /// Keeps the newest PTX of the image that the card can run.
  Module(Card& card, const void* image);

  /// If not, its kernels can be looked up and asked about, but not launched.
  bool has_ptx() const { return ptx_arch_ != 0; }
  int ptx_arch() const { return ptx_arch_; }
  /// Parsed on first use. Throws DriverError if it has no PTX, or none that the simulator can read.
  const sim::LoadedModule& loaded();
  std::vector<std::string> kernel_names();

  /// The handles that were given out for its kernels, by name.
  std::map<std::string, const void*> handles;

 private:
  Card& card_;
  std::string ptx_;
  int ptx_arch_ = 0;
  std::vector<std::string> kernels_of_cubin_;
  std::optional<sim::LoadedModule> loaded_;
  int generation_ = 0;
};

/// What `cuFuncSetAttribute` has set.
struct KernelAttributes {
  std::optional<int> dynamic_shared_limit;
  Dim3 required_cluster{};
  bool allows_large_clusters = false;
  int shared_carveout = -1;
};

/// A `CUfunction` or a `CUkernel`.
class Kernel {
 public:
  Kernel(Card& card, std::shared_ptr<Module> module, std::string name)
      : card_(card), module_(std::move(module)), name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  Module& module() const { return *module_; }
  /// With the names that a report gives this kernel.
  Result blank_result() const;

  /// Decodes it on first use. Throws Error if it cannot run.
  KernelHandle handle();
  /// An empty one if there is no PTX.
  const sim::Program& program();
  KernelAttributes& attributes();

  int dynamic_shared_limit();
  /// By its directives or its attributes; zeros if it has none.
  Dim3 required_cluster();
  /// The cluster size that a launch gets. Throws DriverError if the kernel's attributes forbid it.
  Dim3 cluster_for(const Dim3& requested);
  int ctas_per_sm(uint64_t threads, size_t dynamic_shared_bytes);

 private:
  void forget_what_was_lost();

  Card& card_;
  std::shared_ptr<Module> module_;
  std::string name_;
  std::optional<KernelHandle> handle_;
  KernelAttributes attributes_;
  int generation_ = 0;
};

}  // namespace fmha::driver
