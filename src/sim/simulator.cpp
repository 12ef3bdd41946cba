#include "sim/simulator.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>
#include <map>
#include <utility>

#include "core/file.hpp"
#include "core/text.hpp"
#include "sim/launch.hpp"
#include "sim/machine/tensor_map.hpp"
#include "sim/models.hpp"
#include "sim/program_builder.hpp"
#include "sim/ptx/parser.hpp"

namespace fmha {
namespace sim {
namespace {

class Simulator final : public Device {
 public:
  explicit Simulator(SimOptions options) : options_(std::move(options)), spec_(simulator_spec(options_.arch)) {}

  const DeviceSpec& spec() const override { return spec_; }

  DeviceAddress allocate(int64_t bytes, std::string_view name) override {
    if (bytes < 0 || bytes > spec_.memory_bytes - live_bytes())
      throw EnvironmentError("'{}' needs {}, and the simulator has {} left", name,
                             format_bytes(static_cast<double>(bytes)),
                             format_bytes(static_cast<double>(spec_.memory_bytes - live_bytes())));
    return memory_.allocate(bytes, name);
  }
  void release(DeviceAddress address) noexcept override { memory_.release(address); }

  void upload(DeviceAddress to, std::span<const std::byte> from) override {
    std::ranges::copy(from, memory_.locate(to, from.size()));
  }
  void download(std::span<std::byte> to, DeviceAddress from) override {
    std::copy_n(memory_.locate(from, to.size()), to.size(), to.data());
  }
  void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) override {
    std::copy_n(memory_.locate(from, bytes), bytes, memory_.locate(to, bytes));
  }
  void fill(DeviceAddress to, std::byte value, int64_t bytes) override {
    std::fill_n(memory_.locate(to, bytes), bytes, value);
  }

  TensorMapBytes encode(const TensorMapShape& shape, DeviceAddress base) override {
    return TensorMap::encode(shape, base);
  }

  KernelHandle load(const CompiledKernel& kernel) override {
    if (kernel.ptx.empty())
      throw InputError("the simulator runs PTX: give '{}' as a .cu or .ptx file, not a cubin", kernel.entry);
    std::pair key(kernel.entry, kernel.ptx);
    if (const auto known = handles_.find(key); known != handles_.end()) return known->second;
    const ptx::Module module = ptx::parse(kernel.ptx);
    programs_.push_back(build_program(module, kernel.entry, place_globals(module, memory_), spec_.arch));
    return handles_[std::move(key)] = static_cast<KernelHandle>(programs_.size() - 1);
  }

  void enqueue(KernelHandle kernel, const LaunchShape& shape,
               std::span<const std::vector<std::byte>> arguments) override {
    const Program& program = programs_.at(static_cast<size_t>(kernel));
    const Grid grid{
        program, options_, spec_, memory_, checked_shape(program, shape, spec_), pack_parameters(program, arguments)};
    if (log_.outcome.status == Outcome::Status::kCompleted) run_grid(grid, log_);
  }

  Outcome finish() override {
    LaunchLog log = std::exchange(log_, {});
    if (!options_.trace_path.empty() && log.tally.instructions > 0)
      write_file_atomically(options_.trace_path, log.trace.json());
    log.outcome.counters = log.tally.counters();
    log.outcome.counters["model_floor_ns"] =
        std::llround(model_of(spec_.arch).roofline_floor_ns(log.tally, log.footprint_bytes));
    return std::move(log.outcome);
  }

  void set_schedule(uint64_t seed) override { options_.schedule_seed = seed; }

 private:
  int64_t live_bytes() const { return static_cast<int64_t>(memory_.live_bytes()); }

  SimOptions options_;
  DeviceSpec spec_;
  GlobalMemory memory_;
  std::deque<Program> programs_;
  std::map<std::pair<std::string, std::string>, KernelHandle> handles_;  ///< a sweep loads a kernel for every case
  LaunchLog log_;
};

}  // namespace
}  // namespace sim

void print_to_standard_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

DeviceSpec simulator_spec(int arch) {
  const sim::Model& model = sim::model_of(arch);
  return {.id = fmt::format("sim:sm{}", arch),
          .name = fmt::format("simulated {}", model.card),
          .simulated = true,
          .arch = arch,
          .sm_count = model.sm_count,
          .shared_bytes_per_block = model.shared_bytes_per_block,
          .l2_bytes = model.l2_bytes,
          .memory_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGE_SIZE) / 2};  // the host keeps copies
}

std::unique_ptr<Device> make_simulator(const SimOptions& options) { return std::make_unique<sim::Simulator>(options); }

}  // namespace fmha
