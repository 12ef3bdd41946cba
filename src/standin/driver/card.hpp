#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "results/record.hpp"
#include "sim/simulated_device.hpp"
#include "standin/driver/explainer.hpp"
#include "standin/driver/extensions.h"
#include "standin/driver/handles.hpp"
#include "standin/driver/module.hpp"
#include "standin/driver/stream.hpp"
#include "standin/exec/handover.hpp"

/// NVIDIA's driver API on the simulator. Work runs inside the call that enqueues it, unless its stream is capturing.
namespace fmha::driver {

/// A buffer that the program allocated or registered.
struct Allocation {
  FmhaMemoryKind kind = FMHA_MEMORY_DEVICE;
  /// Releases the buffer. A graph shares it if the buffer was allocated while that graph was being captured.
  std::shared_ptr<void> lifetime;
};

/// The one card that a process has, and all that the program has made on it. Its contexts share everything.
class Card {
 public:
  /// Unless one is attached, it is made on first use.
  sim::SimulatedDevice& device();
  /// Inside fmha-bench, for a plug-in: launches go to the worker's device, which waits for them and reports.
  void attach(sim::SimulatedDevice& device);
  bool is_attached() const { return attached_ != nullptr; }
  /// Python and libraries free their buffers as the process ends, which may be after the attached device has.
  void notice_end_of_attached_device();
  /// Changes whenever the buffers and the loaded code are lost.
  int generation() const { return generation_; }
  /// Frees the program's buffers, and forgets its loaded code and the attributes set on that.
  void reset();

  /// Takes charge of a buffer of the device.
  void add_allocation(DeviceAddress address, FmhaMemoryKind kind);

  /// Tells `fmha-bench exec` how a launch, or a call of the driver, went.
  void report(Result result);

  /// After a kernel has faulted or hung, every call fails until the card is reset, as on a GPU.
  CUresult sticky_error = CUDA_SUCCESS;
  int newest_expected_ptx = 0;
  bool uses_default_arch = false;
  bool mutes_printf = false;
  uint64_t launch_count = 0;
  int64_t inspected_launches = 0;
  /// What `exec` asked for; absent until the device is made.
  std::optional<exec::Handover> handover;
  Explainer explainer;

  std::map<DeviceAddress, Allocation> allocations;
  Handles<Module> modules{"module or library"};
  Handles<Kernel> kernels{"kernel"};
  Streams streams;
  Handles<Event> events{"event"};
  Handles<Graph> graphs{"graph"};
  Handles<Graph> executable_graphs{"executable graph"};

 private:
  std::unique_ptr<sim::SimulatedDevice> device_;
  sim::SimulatedDevice* attached_ = nullptr;
  std::weak_ptr<void> attached_lifetime_;
  int generation_ = 0;
};

/// Runs an entry point under the card's lock. An exception becomes a message and a code.
CUresult call(const std::function<void(Card&)>& body);
/// The same, even after a sticky error.
CUresult call_always(const std::function<void(Card&)>& body);

}  // namespace fmha::driver
