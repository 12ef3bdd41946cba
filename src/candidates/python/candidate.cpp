#include "candidates/python/candidate.hpp"

#include <nlohmann/json.hpp>

#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "candidates/declarations.hpp"
#include "candidates/length_tables.hpp"
#include "candidates/plugin/code_plugin.hpp"
#include "candidates/plugin/loading.hpp"
#include "candidates/plugin/staging.hpp"
#include "candidates/python/interpreter.hpp"
#include "core/text.hpp"
#include "device/host_memory.hpp"
#include "gpu/gpu.hpp"
#include "problem/axes.hpp"
#include "problem/pair_rules.hpp"
#include "sim/simulated_device.hpp"
#include "standin/exec/runtime_folder.hpp"

// The two sides exchange JSON: package/fmha_bench/_host.py reads and writes the same keys.

namespace fmha {
namespace {

constexpr int64_t kMaxInteger = std::numeric_limits<int64_t>::max();

using Json = nlohmann::json;

Json json_of(const Problem& problem) {
  Json json{{"scale", problem.softmax_scale()},
            {"fp8_cache", problem.fp8_cache},
            {"extra_kv_dtype", name_of(problem.extra_cache_format())},
            {"extra_page_size", problem.has_extra_cache() ? problem.extra_page_size.value_or(problem.page_size) : 0}};
  const auto convert = []<class T>(const T& held) -> Json {
    if constexpr (std::is_enum_v<T>)
      return name_of(held);
    else if constexpr (requires { held.has_value(); })
      return held ? Json(*held) : Json();
    else
      return held;
  };
  for (const Axis& axis : axes()) json.emplace(axis.name, std::visit(convert, axis.type.get(problem)));
  return json;
}

std::string json_of(const Problem& problem, const Tuning& tuning, const Device& device) {
  const auto* gpu = dynamic_cast<const Gpu*>(&device);
  Json formulas;
  if (const std::shared_ptr<const PairRules> rules = PairRules::of(problem))
    formulas = {{"mask", rules->mask_source()}, {"score", rules->score_source()}, {"is_wide", rules->needs_64_bits()}};
  return Json{{"problem", json_of(problem)},
              {"formulas", formulas},
              {"tuning", tuning},
              {"device", device.spec().id},
              {"stream", gpu != nullptr ? std::bit_cast<uint64_t>(gpu->stream()) : 0}}
      .dump();
}

std::string json_of(const std::vector<TensorSpec>& tensors, const Layouts& layouts, const Bindings& buffers) {
  Json json;
  for (const TensorSpec& tensor : tensors) {
    std::vector<size_t> order;  // of the dimensions, as the function sees them
    if (const auto letters = layouts.find(tensor.name);
        letters != layouts.end() && tensor.placement != Placement::kScaleTiles)
      for (const char letter : letters->second) order.push_back(tensor.letters.find(letter));
    json[tensor.name] = {{"address", buffers.at(tensor.name)},
                         {"dtype", tensor.format.name},
                         {"shape", tensor.shape},
                         {"strides", tensor.strides},
                         {"order", order}};
  }
  return json.dump();
}

/// While it lives, kernels on the simulator can reach the tensors that are staged in the host's memory.
class SharedWithSimulator {
 public:
  SharedWithSimulator(const Stage& stage, const Bindings& buffers)
      : simulator_(dynamic_cast<sim::SimulatedDevice*>(stage.home)) {
    for (const TensorSpec& tensor : stage.tensors) {
      if (simulator_ == nullptr || tensor.placement == Placement::kAlias) continue;
      const std::span bytes(std::bit_cast<std::byte*>(buffers.at(tensor.name)), tensor.padded_bytes());
      addresses_.push_back(simulator_->memory().map_host(bytes, tensor.name));
    }
  }
  SharedWithSimulator(const SharedWithSimulator&) = delete;
  SharedWithSimulator& operator=(const SharedWithSimulator&) = delete;
  ~SharedWithSimulator() {
    for (const DeviceAddress address : addresses_) simulator_->release(address);
  }

 private:
  sim::SimulatedDevice* simulator_;
  std::vector<DeviceAddress> addresses_;
};

/// The function on one set of buffers.
class BoundFunction {
 public:
  BoundFunction(const PythonObject& prepared, const Stage& stage, const Layouts& layouts, const Bindings& buffers)
      : tensors_(stage.tensors),
        staging_(stage, buffers),
        shared_(stage, staging_.bindings()),
        bound_(prepared.call("bind", json_of(tensors_, layouts, staging_.bindings()))) {}

  void run() const { bound_.call("run"); }
  std::map<std::string, Region> elsewhere() const { return staging_.elsewhere(outputs()); }
  void collect_input(const std::string& name) { staging_.collect_input(name); }

  Collected collect() {
    const Staging::Returned given = outputs();
    Collected collected = staging_.collect(given);
    collected.has_lse &= given.contains("lse") || given.contains("dq");
    if (std::string note = bound_.call("note").text(); !note.empty()) collected.notes.push_back(std::move(note));
    return collected;
  }

 private:
  /// Where the last call left them.
  Staging::Returned outputs() const {
    const JsonNode reply = parse_json(bound_.call("outputs").text(), "the function's outputs");
    Staging::Returned given;
    for (const TensorSpec& tensor : tensors_) {
      const JsonNode* view = reply.find(tensor.name);
      if (view == nullptr) continue;
      Placed& output =
          given[tensor.name] = {tensor, static_cast<DeviceAddress>(view->at("address").integer(0, kMaxInteger))};
      for (size_t i = 0; i < tensor.strides.size(); ++i)
        output.spec.strides[i] = view->at("strides").items().at(i).integer(0, kMaxInteger);
    }
    return given;
  }

  std::vector<TensorSpec> tensors_;
  Staging staging_;
  SharedWithSimulator shared_;
  PythonObject bound_;
};

class PythonCandidate final : public CodePlugin {
 public:
  PythonCandidate(std::string request, std::string target, double load_timeout_s, bool can_be_simulated)
      : CodePlugin(std::move(request), load_timeout_s),
        target_(std::move(target)),
        can_be_simulated_(can_be_simulated) {
    PythonInstallation::find();
  }

  bool starts_slowly() const override { return true; }

 private:
  /// Also for a function that runs on the CPU, since the next one may share the libraries that it imports.
  std::optional<Unsupported> attach(Device& device) const override {
    if (auto* simulator = dynamic_cast<sim::SimulatedDevice*>(&device);
        simulator != nullptr && exec::find_runtime_folder()) {
      stand_in_for_cuda(*simulator);
      install_hooks();
    }
    return std::nullopt;
  }

  static void install_hooks() {
    PythonObject::host().call("install_hooks", fmt::format("{}/{}", exec::runtime_folder(), exec::kPythonHooks));
  }

  /// A file may ask about the GPU as it is imported.
  const Traits& traits_with_no_device() const override {
    if (!SharedLibrary::open({"libcuda.so.1"}) && exec::find_runtime_folder()) {
      stand_in_for_cuda();
      install_hooks();
    }
    return traits();
  }

  OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& requested,
                                                const Declarations& added, Device& device) const override {
    const OrUnsupported<Fit> fitted = fit(traits(), problem, requested, device.spec());
    if (!fitted) return fitted.why();
    Device& place = device.spec().capabilities().uses_host_memory ? host_memory() : device;
    const Device& runs_on = can_be_simulated_ && exec::find_runtime_folder() ? device : place;
    const PythonObject prepared = function().call("prepare", json_of(problem, fitted->tuning, runs_on));
    const Declarations declares = combined(traits().declares, added);
    const Stage stage{problem, fitted->tensors, traits().lse, &device, &place, gaps_for(declares)};

    auto bind = [prepared, stage, layouts = traits().layouts](const Bindings& buffers) {
      const auto bound = std::make_shared<BoundFunction>(prepared, stage, layouts, buffers);
      Call call = [bound] { bound->run(); };
      call.elsewhere = [bound] { return bound->elsewhere(); };
      call.collect_input = [bound](const std::string& name) { bound->collect_input(name); };
      call.collect = [bound] { return bound->collect(); };
      return call;
    };
    return Alternatives{{.declares = declares,
                         .is_lenient = traits().is_lenient,
                         .tuning = fitted->tuning,
                         .notes = {prepared.call("describe").text()},
                         .workspaces = length_tables(problem),
                         .bind = std::move(bind)}};
  }

  PythonObject function() const { return PythonObject::host().call("load", target_); }

  const Traits& traits() const override {
    if (!traits_) traits_ = Traits::read(parse_json(function().call("traits").text(), request()));
    return *traits_;
  }

  std::string target_;  ///< "/path/file.py:function" or "module:function"
  bool can_be_simulated_;
  mutable std::optional<Traits> traits_;
};

}  // namespace

std::span<const Adapter> adapters() {
  static constexpr std::array<Adapter, 11> kAdapters{{
      {"sdpa-cudnn", "sdpa:cudnn", "PyTorch's SDPA, with its cuDNN back end"},
      {"sdpa-flash", "sdpa:flash", "PyTorch's SDPA, with its copy of FlashAttention-2"},
      {"sdpa-efficient", "sdpa:efficient", "PyTorch's SDPA, with its memory-efficient back end"},
      {"sdpa-math", "sdpa:math", "PyTorch's SDPA, unfused; it runs on the CPU too"},
      {"flex", "flex:attention", "PyTorch's FlexAttention, compiled"},
      {"fa2", "flash_attention:version_2", "FlashAttention-2 (flash_attn)"},
      {"fa3", "flash_attention:version_3", "FlashAttention-3 (flash_attn_interface)"},
      {"fa4", "flash_attention:version_4", "FlashAttention-4 (flash_attn.cute)", /*compiles_to_ptx*/ true},
      {"flashinfer", "flash_infer:attention", "FlashInfer's batch prefill and decode"},
      {"flashmla", "flash_mla:attention", "FlashMLA's dense and sparse kernels"},
      {"cudnn-frontend", "cudnn_frontend:attention", "the CuTe DSL engines of cuDNN's Python front end",
       /*compiles_to_ptx*/ true},
  }};
  return kAdapters;
}

std::shared_ptr<const Candidate> python_candidate(std::string request, const std::string& path,
                                                  const std::string& function, double load_timeout_s) {
  return std::make_shared<PythonCandidate>(std::move(request), fmt::format("{}:{}", path, function), load_timeout_s,
                                           true);
}

std::shared_ptr<const Candidate> python_candidate(const Adapter& adapter, double load_timeout_s) {
  return std::make_shared<PythonCandidate>(std::string(adapter.name),
                                           fmt::format("fmha_bench.adapters.{}", adapter.function), load_timeout_s,
                                           adapter.compiles_to_ptx);
}

}  // namespace fmha
