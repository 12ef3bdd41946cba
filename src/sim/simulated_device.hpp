#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "sim/decode/storage.hpp"
#include "sim/launch/arena_pool.hpp"
#include "sim/launch/global_shadow.hpp"
#include "sim/launch/recorder.hpp"
#include "sim/machine/global_memory.hpp"
#include "sim/simulator.hpp"
#include "sim/timing/predictor.hpp"

namespace fmha::sim {

/// A PTX module whose variables are in memory, so that its kernels share them.
struct LoadedModule {
  ptx::Module syntax;
  GlobalAddresses globals;
  std::shared_ptr<const std::string> text;
};

/// What `make_simulator` returns. The stand-in driver needs more of it than a `Device` offers.
class SimulatedDevice final : public Device {
 public:
  explicit SimulatedDevice(const SimOptions& options);
  SimulatedDevice(SimOptions options, std::optional<prediction::CardModel> timing_model);

  const DeviceSpec& spec() const override { return spec_; }
  DeviceAddress allocate(int64_t bytes, std::string_view name) override;
  void release(DeviceAddress address) noexcept override { memory_.release(address); }
  void upload(DeviceAddress to, std::span<const std::byte> from) override;
  void download(std::span<std::byte> to, DeviceAddress from) override;
  void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) override;
  void fill(DeviceAddress to, std::byte value, int64_t bytes) override;
  TensorMapBytes encode(const TensorMapShape& shape, DeviceAddress base) override;
  KernelHandle load(const CompiledKernel& kernel) override;
  void enqueue(KernelHandle kernel, const LaunchShape& shape,
               std::span<const std::vector<std::byte>> arguments) override;
  Outcome finish() override;
  /// The launches so far are complete, so that the next cannot overlap them even if it is a dependent one.
  void synchronize() { global_shadow_.clear(); }
  void set_schedule(uint64_t seed) override { options_.schedule_seed = seed; }
  bool predicts_time() const override { return predictor_.model().has_value(); }
  void predict(const PredictionOptions& options) override { predictor_.ask(options); }

  /// Changes `SimOptions::strict`, and returns what it was.
  bool exchange_strict(bool strict) { return std::exchange(options_.strict, strict); }
  LoadedModule load_module(std::string_view ptx);
  KernelHandle load_entry(const LoadedModule& module, std::string_view entry);
  const Program& program(KernelHandle kernel) const { return programs_.at(static_cast<size_t>(kernel)); }
  Predictor& predictor() { return predictor_; }
  GlobalMemory& memory() { return memory_; }
  int64_t free_bytes() const { return spec_.memory_bytes - static_cast<int64_t>(memory_.live_bytes()); }
  /// Expires with the device, for the stand-in, whose callers may outlive it.
  std::weak_ptr<void> lifetime() const { return lifetime_; }

  /// For `Watching`.
  std::vector<Watcher*>& watchers() { return options_.watchers; }

 private:
  std::shared_ptr<void> lifetime_ = std::make_shared<char>();
  SimOptions options_;
  Predictor predictor_;
  DeviceSpec spec_;
  GlobalMemory memory_;
  std::deque<Program> programs_;
  std::map<std::pair<std::string, std::string>, KernelHandle> handles_;  ///< a sweep loads a kernel for every case
  LaunchLog log_;
  GlobalShadow global_shadow_;
  ArenaPool resident_arenas_;
};

}  // namespace fmha::sim
