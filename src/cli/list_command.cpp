#include <fmt/core.h>

#include <algorithm>

#include "candidates/builtin/family.hpp"
#include "candidates/python/candidate.hpp"
#include "check/patterns.hpp"
#include "cli/command.hpp"
#include "config/config_file.hpp"
#include "config/model.hpp"
#include "core/console.hpp"
#include "core/text.hpp"
#include "probes/probe.hpp"
#include "report/terminal.hpp"
#include "sweep/machine.hpp"
#include "worker/pool.hpp"

namespace fmha {
namespace {

void list_kernels() {
  for (const Family& family : families()) {
    print(fmt::format("{:<18}{}{}\n", family.name, family.summary,
                      family.ran_on_hardware ? "" : " (run only on the simulator)"));
    std::vector<std::string> archs;
    for (const int arch : family.archs) archs.push_back(fmt::format("sm_{}", arch));
    print(fmt::format("  {:<16}{}\n", "runs on", join(archs, ", ")));
    for (const auto& [heading, text] : describe(family.support)) print(fmt::format("  {:<16}{}\n", heading, text));
    print("  tuning\n");
    for (const TuningAxis& axis : family.axes) print(fmt::format("    {:<14}{}\n", axis.name, axis.meaning));
    print("\n");
  }
  print(fmt::format("{:<18}{}\n", kPeerKernel, "cuDNN's fused attention, as a peer to measure against"));
  print("\nThrough Python, where they are installed:\n");
  for (const Adapter& adapter : adapters()) print(fmt::format("{:<18}{}\n", adapter.name, adapter.summary));
}

void list_devices() {
  const Survey survey = WorkerPool({.survey = [] { return survey_machine(true); }}).survey();
  std::vector<DeviceSpec> devices = survey.environment.devices;
  std::ranges::copy(simulators(), std::back_inserter(devices));
  Grid grid{.columns = {{"device"}, {"name"}, {"arch"}, {"SMs", true}, {"memory", true}}};
  for (const DeviceSpec& device : devices)
    grid.add_row(
        {device.id, device.name, fmt::format("sm_{}", device.arch), std::to_string(device.sm_count),
         device.capabilities().uses_host_memory ? "" : format_bytes(static_cast<double>(device.memory_bytes))});
  print(render(grid));
  if (survey.environment.devices.empty()) return print(fmt::format("\nNo GPU: {}\n", survey.why_no_gpu));
  print(fmt::format(
      "\nDriver {} (CUDA {}), cuDNN {}\n", survey.environment.driver_version, survey.environment.cuda_version,
      survey.why_no_cudnn.empty() ? survey.environment.cudnn_version : "unavailable: " + survey.why_no_cudnn));
}

void list_configs() {
  Grid grid{.columns = {{"config"}, {"cases"}}};
  for (const BuiltinConfig& config : builtin_configs()) grid.add_row({config.name, config.summary});
  print(render(grid));
}

/// The values that a model's kinds of layer have for a key.
std::string values_of(const std::vector<Settings>& layers, const std::string& key) {
  std::vector<std::string> values(layers.size());
  std::ranges::transform(layers, values.begin(), [&](const Settings& layer) {
    return layer.find(key) != nullptr ? layer.find(key)->only() : "";
  });
  values.erase(std::unique(values.begin(), values.end()), values.end());
  if (values.size() > 1) std::ranges::replace(values, "", "off");
  return join(values, ", ");
}

void list_models() {
  const std::vector<std::string> keys{"heads",          "kv-heads", "hd",        "hdv",  "mask",     "window",
                                      "softcap",        "sinks",    "shared-kv", "topk", "kv-dtype", "extra-topk",
                                      "extra-kv-dtype", "dtype"};
  Grid grid{.columns = {{"model"}, {"phases"}}};
  for (const std::string& key : keys) grid.columns.push_back({key});
  for (const Model& model : preset_models()) {
    const auto cells_of = [&](const std::string& phases, const Settings& changes) {
      std::vector<Settings> layers = model.layers;
      for (Settings& layer : layers) layer = layer.overridden_by(changes);
      std::vector<std::string> cells{model.name, phases};
      for (const std::string& key : keys) cells.push_back(values_of(layers, key));
      return cells;
    };
    const bool phases_differ = cells_of("", {}) != cells_of("", model.decode);
    grid.add_row(cells_of(model.decodes && !phases_differ ? "prefill, decode" : "prefill", {}));
    if (phases_differ) grid.add_row(cells_of("decode", model.decode));
  }
  print(render(grid));
}

void list_inputs() {
  for (const Pattern pattern : patterns_named(pattern_names()))
    print(fmt::format("{:<10}{}\n", name_of(pattern), summary_of(pattern)));
}

void list_probes() {
  for (const Probe& probe : probes()) print(fmt::format("{:<18}{}\n", probe.name, probe.summary));
}

struct Listing {
  const char* name;
  void (*print)();
};

constexpr std::array kListings{Listing{"kernels", list_kernels}, Listing{"models", list_models},
                               Listing{"devices", list_devices}, Listing{"configs", list_configs},
                               Listing{"inputs", list_inputs},   Listing{"probes", list_probes}};

std::vector<std::string> listing_names() {
  std::vector<std::string> names;
  for (const Listing& listing : kListings) names.emplace_back(listing.name);
  return names;
}

Exit list(const Arguments& arguments) {
  const std::string word = arguments.operands.empty() ? kListings.front().name : arguments.operands.front();
  kListings.at(Setting{"list"}.parse_choice(word, listing_names())).print();
  return Exit::kPassed;
}

}  // namespace

Command list_command() {
  return {.name = "list",
          .summary = "List the " + join(listing_names(), ", "),
          .operands = join(listing_names(), "|"),
          .max_operands = 1,
          .examples = "  fmha-bench list kernels",
          .run = list};
}

}  // namespace fmha
