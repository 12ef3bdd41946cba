#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/counters.hpp"
#include "core/finding.hpp"
#include "core/inspection.hpp"
#include "core/prediction.hpp"
#include "device/arch.hpp"
#include "device/plan.hpp"

namespace fmha {

using DeviceAddress = uint64_t;

/// What a kind of device can do. Callers ask this, and not which kind it is.
struct Capabilities {
  bool measures_time = false;
  bool counts_work = false;           ///< exact counters in each `Outcome`, and a trace
  bool has_seeded_schedules = false;  ///< `Device::set_schedule` changes the order in which warps run
  bool checks_bounds = false;         ///< of every buffer, so they need no guard zones
  bool survives_faults = false;       ///< its errors are not sticky: after a fault, memory can be read and kernels run
  bool runs_cubins = false;
  bool uses_host_memory = false;  ///< its buffers count against the host's memory, and GPU libraries cannot use them
};

/// What a planner may know of a device.
struct DeviceSpec {
  std::string id;          ///< "cuda:0", "sim:sm90"
  std::string name;        ///< "NVIDIA H100 80GB HBM3"
  bool simulated = false;  ///< for reports; code asks `capabilities`
  int arch = 0;            ///< the compute capability times ten: 90, 100
  int sm_count = 0;
  int64_t shared_bytes_per_block = 0;
  int64_t l2_bytes = 0;
  int64_t memory_bytes = 0;

  ArchSpec architecture() const { return arch_spec(arch); }
  Capabilities capabilities() const {
    if (!simulated) return {.measures_time = true, .runs_cubins = true};
    return {.counts_work = true,
            .has_seeded_schedules = true,
            .checks_bounds = true,
            .survives_faults = true,
            .uses_host_memory = true};
  }
};

struct CompiledKernel {
  std::string entry;
  std::string ptx;                         ///< with line information; empty for a user's cubin
  std::string ptx_path;                    ///< where a user's PTX came from
  std::string cubin;                       ///< the bytes of the ELF file
  std::string log;                         ///< the compiler's messages and ptxas's report
  Counters counters;                       ///< "registers", "spill_bytes", "stack_bytes"
  std::optional<CudaVersion> compiled_by;  ///< NVRTC, unless the user compiled it
};

/// A loaded kernel, valid as long as its device.
enum class KernelHandle : uint32_t {};

/// How the launches since the last `finish` went.
struct Outcome {
  enum class Status : uint8_t { kCompleted, kHang, kFault };

  Status status = Status::kCompleted;
  std::string reason;                    ///< for a hang or a fault
  std::vector<Finding> findings;         ///< a completed launch may have some: a race, say
  Counters counters;                     ///< exact counts, from the simulator
  std::optional<Inspection> inspection;  ///< from a simulator that was asked for one
  std::optional<Prediction> prediction;
  std::string why_no_prediction;  ///< where one was asked for
};

/// A GPU or the simulator. All work runs in the order given.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceSpec& spec() const = 0;

  /// Aligned to 256 bytes. `name` appears in findings. Throws EnvironmentError if memory runs out.
  virtual DeviceAddress allocate(int64_t bytes, std::string_view name) = 0;
  virtual void release(DeviceAddress address) noexcept = 0;
  virtual void upload(DeviceAddress to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, DeviceAddress from) = 0;
  virtual void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) = 0;
  virtual void fill(DeviceAddress to, std::byte value, int64_t bytes) = 0;

  /// Throws InputError if the shape breaks a rule of tensor maps.
  virtual TensorMapBytes encode(const TensorMapShape& shape, DeviceAddress base) = 0;
  virtual KernelHandle load(const CompiledKernel& kernel) = 0;
  /// Throws InputError if the shape or the arguments do not fit the kernel. What goes wrong later is for `finish`.
  virtual void enqueue(KernelHandle kernel, const LaunchShape& shape,
                       std::span<const std::vector<std::byte>> arguments) = 0;
  /// Waits for what was enqueued. A GPU that hangs never returns (the worker's deadline ends the process), and one
  /// that faults cannot be used again by this process.
  virtual Outcome finish() = 0;

  /// The seed of the simulator's schedule for the launches that follow. A GPU keeps its own order.
  virtual void set_schedule(uint64_t /*seed*/) {}
  virtual bool predicts_time() const { return false; }
  /// Asks a simulator that has a timing model for the time of the launches from here to the next `finish`.
  virtual void predict(const PredictionOptions& /*options*/) {}
};

}  // namespace fmha
