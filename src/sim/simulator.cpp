#include "sim/simulator.hpp"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/digest.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "sim/inspect/inspector.hpp"
#include "sim/launch/dispatcher.hpp"
#include "sim/launch/shape.hpp"
#include "sim/machine/tensor_map.hpp"
#include "sim/non_finite/output_watch.hpp"
#include "sim/observers/roofline.hpp"
#include "sim/program_builder.hpp"
#include "sim/ptx/parser.hpp"
#include "sim/simulated_device.hpp"

namespace fmha {
namespace sim {
namespace {

std::optional<prediction::CardModel> timing_model_of(const SimOptions& options) {
  constexpr size_t kDigits = 6;
  const std::string& path = options.calibration_path;
  if (path.empty()) return prediction::built_in_model(options.arch);
  prediction::CardModel model = prediction::read_model(path);
  if (model.arch != options.arch)
    throw InputError("{0} is a calibration for sm_{1}: add --device sim:sm{1}", path, model.arch);
  model.name += " " + Digest().add(prediction::json_of(model)).hex().substr(0, kDigits);  // a card may have several
  return model;
}

}  // namespace

SimulatedDevice::SimulatedDevice(const SimOptions& options) : SimulatedDevice(options, timing_model_of(options)) {}

SimulatedDevice::SimulatedDevice(SimOptions options, std::optional<prediction::CardModel> timing_model)
    : options_(std::move(options)), predictor_(std::move(timing_model)), spec_(simulator_spec(options_.arch)) {
  if (const std::optional<prediction::CardModel>& model = predictor_.model()) spec_.sm_count = model->sm_count;
  if (options_.is_for_samples) memory_.leave_large_buffers_blank();
}

DeviceAddress SimulatedDevice::allocate(int64_t bytes, std::string_view name) {
  if (bytes < 0 || bytes > free_bytes())
    throw EnvironmentError("'{}' needs {}, and the simulator has {} left", name,
                           format_bytes(static_cast<double>(bytes)), format_bytes(static_cast<double>(free_bytes())));
  // These are the tool's own buffers, which get guard zones on a card. A program's come from the stand-in driver.
  return memory_.allocate(bytes, name, /*is_padded_on_card*/ true);
}

void SimulatedDevice::upload(DeviceAddress to, std::span<const std::byte> from) {
  synchronize();
  std::ranges::copy(from, memory_.locate(to, from.size()));
}

void SimulatedDevice::download(std::span<std::byte> to, DeviceAddress from) {
  synchronize();
  std::copy_n(memory_.locate(from, to.size()), to.size(), to.data());
}

void SimulatedDevice::copy(DeviceAddress to, DeviceAddress from, int64_t bytes) {
  synchronize();
  std::copy_n(memory_.locate(from, bytes), bytes, memory_.locate(to, bytes));
}

void SimulatedDevice::fill(DeviceAddress to, std::byte value, int64_t bytes) {
  synchronize();
  std::fill_n(memory_.locate(to, bytes), bytes, value);
}

TensorMapBytes SimulatedDevice::encode(const TensorMapShape& shape, DeviceAddress base) {
  return TensorMap::encode(shape, base, spec_.architecture());
}

LoadedModule SimulatedDevice::load_module(std::string_view ptx) {
  LoadedModule module{ptx::parse(ptx)};
  module.text = std::make_shared<std::string>(ptx);
  module.globals = place_globals(module.syntax, memory_);
  return module;
}

KernelHandle SimulatedDevice::load_entry(const LoadedModule& module, std::string_view entry) {
  programs_.push_back(build_program(module.syntax, entry, module.globals, spec_.arch));
  programs_.back().ptx = module.text;
  return static_cast<KernelHandle>(programs_.size() - 1);
}

KernelHandle SimulatedDevice::load(const CompiledKernel& kernel) {
  if (kernel.ptx.empty() && !kernel.cubin.empty())
    throw InputError("the simulator runs PTX: give '{}' as a .cu or .ptx file, not a cubin", kernel.entry);
  std::pair key(kernel.entry, kernel.ptx);
  if (const auto known = handles_.find(key); known != handles_.end()) return known->second;
  const KernelHandle handle = load_entry(load_module(kernel.ptx), kernel.entry);
  programs_.back().ptx_path = kernel.ptx_path;
  programs_.back().cubin = kernel.cubin;
  return handles_[std::move(key)] = handle;
}

void SimulatedDevice::enqueue(KernelHandle kernel, const LaunchShape& shape,
                              std::span<const std::vector<std::byte>> arguments) {
  const Program& code = program(kernel);
  const Grid grid{code, options_, spec_, memory_, checked_shape(code, shape, spec_), pack_parameters(code, arguments)};
  const auto has_completed = [&] { return log_.outcome.status == Outcome::Status::kCompleted; };
  if (!has_completed()) return;
  const GridRunner run = [&](const Grid& one, LaunchLog& log) { run_grid(one, log, global_shadow_, resident_arenas_); };
  if (predictor_.samples()) return predictor_.launch(grid, options_.watchers, run, log_);

  OutputWatch outputs(memory_);
  std::optional<Inspector> inspector;
  {
    std::deque<Watching> watching;
    if (options_.traces_non_finite) watching.emplace_back(options_.watchers, outputs);
    if (options_.inspect) watching.emplace_back(options_.watchers, inspector.emplace(grid, *options_.inspect));
    predictor_.launch(grid, options_.watchers, run, log_);
  }
  if (has_completed()) outputs.report(grid, log_);
  if (!inspector) return;
  Inspection inspection = inspector->take_result(has_completed());
  count_launch(inspection, inspector->request().launch, log_.inspected_launches);
  keep_nearest(log_.outcome.inspection, std::move(inspection));
}

Outcome SimulatedDevice::finish() {
  LaunchLog log = std::exchange(log_, {});
  predictor_.finish(log, spec_, !options_.trace_path.empty());
  if (!options_.trace_path.empty() && (log.tally.instructions > 0 || log.outcome.prediction))
    write_file_atomically(options_.trace_path, log.trace.json());
  log.outcome.counters = log.tally.counters();
  log.outcome.counters["model_floor_ns"] =
      std::llround(roofline_floor_ns(simulated_card(spec_.arch), log.tally, log.footprint_bytes));
  return std::move(log.outcome);
}

}  // namespace sim

void print_to_standard_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

DeviceSpec simulator_spec(int arch) {
  const CardSpec card = simulated_card(arch);
  return {.id = fmt::format("sim:sm{}", arch),
          .name = fmt::format("simulated {}", card.name),
          .simulated = true,
          .arch = arch,
          .sm_count = card.sm_count,
          .shared_bytes_per_block = arch_spec(arch).shared_bytes_per_cta,
          .l2_bytes = card.l2_bytes,
          .memory_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGE_SIZE) / 2};  // the host keeps copies
}

bool has_timing_model(const SimOptions& options) { return sim::timing_model_of(options).has_value(); }

std::string no_timing_model(const DeviceSpec& device) {
  return fmt::format("{} has no timing model: use sim:sm90 or sim:sm100{}", device.id,
                     device.simulated ? ", or --calibration with a file from `fmha-bench calibrate`" : "");
}

std::unique_ptr<Device> make_simulator(const SimOptions& options) {
  return std::make_unique<sim::SimulatedDevice>(options);
}

}  // namespace fmha
