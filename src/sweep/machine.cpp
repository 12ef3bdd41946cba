#include "sweep/machine.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <ctime>
#include <fstream>

#include "candidates/cudnn/cudnn.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "gpu/gpu.hpp"

namespace fmha {
namespace {

std::string cpu_name() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);)
    if (line.starts_with("model name")) return std::string(trim(line.substr(line.find(':') + 1)));
  return "";
}

std::string utc_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", gmtime_r(&now, &parts));
  return text.data();
}

std::optional<int> gpu_index(std::string_view name) {
  constexpr std::string_view kPrefix = "cuda:";
  if (name == "cuda") return 0;
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int index = 0;
  const auto [end, failure] = std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), index);
  return failure == std::errc() && end == name.data() + name.size() && index >= 0 ? std::optional(index) : std::nullopt;
}

/// Times from different models would not belong in one report.
void require_one_model(const std::vector<DeviceSpec>& gpus) {
  for (const DeviceSpec& gpu : gpus)
    if (gpu.name != gpus.front().name)
      throw EnvironmentError(
          "--device cuda:all needs GPUs of one model, but {} is {} and {} is {}: set CUDA_VISIBLE_DEVICES",
          gpus.front().id, gpus.front().name, gpu.id, gpu.name);
}

}  // namespace

DeviceChoice DeviceChoice::parse(std::string_view name, std::string_view origin) {
  const std::string lower = to_lower(trim(name));
  if (lower == "auto") return {Kind::kAuto};
  if (lower == "cuda:all") return {Kind::kAllGpus};
  if (lower == "sim") return {Kind::kSimulator, kDefaultSimulatedArch};
  if (const std::optional<int> index = gpu_index(lower)) return {Kind::kGpu, *index};

  std::vector<std::string> names{"auto", "cuda", "cuda:N", "cuda:all"};
  for (const DeviceSpec& simulator : simulators()) {
    if (lower == simulator.id || lower == simulator.id + "a") return {Kind::kSimulator, simulator.arch};
    names.push_back(simulator.id);
  }
  throw InputError("{}: '{}' is not one of {}", origin, name, join(names, ", "));
}

std::vector<DeviceSpec> simulators() {
  std::vector<DeviceSpec> specs;
  for (const ArchSpec& arch : simulated_archs()) specs.push_back(simulator_spec(arch.number));
  return specs;
}

Environment host_environment() {
  utsname system{};
  uname(&system);
  return {.cpu = cpu_name(),
          .cores = usable_cores(),
          .os = fmt::format("{} {} {}", system.sysname, system.release, system.machine),
          .started_at = utc_now()};
}

Survey survey_machine(bool wants_cudnn) {
  const GpuList list = list_gpus();
  Survey survey{.environment = host_environment(), .why_no_gpu = list.why_none};
  survey.environment.devices = list.gpus;
  survey.environment.driver_version = list.driver_version;
  survey.environment.cuda_version = list.cuda_version;
  if (!wants_cudnn || list.gpus.empty()) return survey;
  if (const OrUnsupported<std::string> version = cudnn_version())
    survey.environment.cudnn_version = *version;
  else
    survey.why_no_cudnn = version.why().reason;
  return survey;
}

std::vector<DeviceSpec> choose_devices(const DeviceChoice& choice, const Survey& survey) {
  using enum DeviceChoice::Kind;
  const std::vector<DeviceSpec>& gpus = survey.environment.devices;
  if (choice.kind == kSimulator) return {simulator_spec(choice.number)};
  if (choice.kind == kAuto) return {gpus.empty() ? simulator_spec(kDefaultSimulatedArch) : gpus.front()};
  if (gpus.empty())
    throw EnvironmentError("no GPU: {}. To run on the simulator, use --device {}", survey.why_no_gpu,
                           simulator_spec(kDefaultSimulatedArch).id);
  if (choice.kind == kAllGpus) {
    require_one_model(gpus);
    return gpus;
  }
  if (choice.number >= std::ssize(gpus))
    throw EnvironmentError("there is no cuda:{}: the last GPU here is {}", choice.number, gpus.back().id);
  return {gpus[choice.number]};
}

std::unique_ptr<Device> open_device(const std::string& id, SimOptions options) {
  const DeviceChoice choice = DeviceChoice::parse(id);
  if (choice.kind != DeviceChoice::Kind::kSimulator) return open_gpu(choice.number);
  options.arch = choice.number;
  return make_simulator(options);
}

int64_t host_memory_bytes() {
  int64_t bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"})
    if (int64_t limit = 0; std::ifstream(path) >> limit) bytes = std::min(bytes, limit);
  return bytes;
}

}  // namespace fmha
