#include "plugins/python_plugin.hpp"

#include <array>
#include <bit>
#include <limits>
#include <utility>

#include "core/text.hpp"
#include "gpu/gpu.hpp"
#include "plugins/code_plugin.hpp"
#include "plugins/host_memory.hpp"
#include "plugins/interpreter.hpp"
#include "plugins/loading.hpp"
#include "plugins/staging.hpp"
#include "run/declarations.hpp"

// The two sides exchange JSON: python/fmha_bench/_host.py reads and writes the same keys.

namespace fmha {
namespace {

constexpr int64_t kMaxInteger = std::numeric_limits<int64_t>::max();

template <class T>
std::string json_of(const std::optional<T>& number) {
  return number ? fmt::format("{}", *number) : "null";
}

std::string json_of(const Problem& p) {
  return fmt::format(
      R"({{"batch": {}, "heads": {}, "kv_heads": {}, "sq": {}, "sk": {}, "hd": {}, "hdv": {}, "dtype": "{}",
           "mask": "{}", "scale": {}, "window": {}, "softcap": {}, "sinks": {}, "v_layout": "{}", "q_lens": [{}],
           "kv_lens": [{}], "page_size": {}, "fp8_cache": {}, "shared_kv": {}, "topk": {}}})",
      p.batch, p.heads, p.kv_heads, p.sq, p.sk, p.hd, p.hdv, name_of(p.dtype), name_of(p.mask), p.softmax_scale(),
      json_of(p.window), json_of(p.softcap), p.sinks, name_of(p.v_layout), comma_list(p.q_lens), comma_list(p.kv_lens),
      p.page_size, p.fp8_cache, p.shared_kv, p.topk);
}

std::string json_of(const Problem& problem, const Tuning& tuning, const Device& device) {
  std::vector<std::string> axes;
  for (const auto& [name, value] : tuning) axes.push_back(fmt::format(R"("{}": {})", name, value));
  const auto* gpu = dynamic_cast<const Gpu*>(&device);
  return fmt::format(R"({{"problem": {}, "tuning": {{{}}}, "device": "{}", "stream": {}}})", json_of(problem),
                     join(axes, ", "), device.spec().id, gpu != nullptr ? std::bit_cast<uint64_t>(gpu->stream()) : 0);
}

std::string json_of(const std::vector<Operand>& operands, const Layouts& layouts, const Bindings& buffers) {
  std::vector<std::string> members;
  members.reserve(operands.size());
  for (const Operand& operand : operands) {
    std::vector<int64_t> order;  // of the dimensions, as the function sees them
    if (const auto letters = layouts.find(operand.name); letters != layouts.end())
      for (const char letter : letters->second)
        order.push_back(static_cast<int64_t>(dimensions_of(operand.name).find(letter)));
    members.push_back(
        fmt::format(R"("{}": {{"address": {}, "dtype": "{}", "shape": [{}], "strides": [{}], "order": [{}]}})",
                    operand.name, buffers.at(operand.name), operand.dtype, comma_list(operand.shape),
                    comma_list(operand.strides), comma_list(order)));
  }
  return fmt::format("{{{}}}", join(members, ", "));
}

/// The function on one set of buffers.
class BoundFunction {
 public:
  BoundFunction(const PythonObject& prepared, const Stage& stage, const Layouts& layouts, const Bindings& buffers)
      : operands_(stage.operands),
        staging_(stage, buffers),
        bound_(prepared.call("bind", json_of(operands_, layouts, staging_.bindings()))) {}

  void run() const { bound_.call("run"); }
  void poison() { staging_.poison(outputs()); }

  Collected collect() {
    const Staging::Returned given = outputs();
    Collected collected = staging_.collect(given);
    collected.has_lse &= given.contains("lse");
    return collected;
  }

 private:
  /// Where the last call left them.
  Staging::Returned outputs() const {
    const JsonNode reply = parse_json(bound_.call("outputs").text(), "the function's outputs");
    Staging::Returned given;
    for (const Operand& operand : operands_) {
      const JsonNode* view = reply.find(operand.name);
      if (view == nullptr) continue;
      Placed& output =
          given[operand.name] = {operand, static_cast<DeviceAddress>(view->at("address").integer(0, kMaxInteger))};
      for (size_t i = 0; i < operand.strides.size(); ++i)
        output.operand.strides[i] = view->at("strides").items().at(i).integer(0, kMaxInteger);
    }
    return given;
  }

  std::vector<Operand> operands_;
  Staging staging_;
  PythonObject bound_;
};

class PythonPlugin final : public CodePlugin {
 public:
  PythonPlugin(std::string request, std::string target, double load_timeout_s)
      : CodePlugin(std::move(request), load_timeout_s), target_(std::move(target)) {
    PythonInstallation::find();
  }

  bool starts_slowly() const override { return true; }

  OrUnsupported<Candidate> candidate(const Problem& problem, const Tuning& requested, const Declarations& added,
                                     Device& device) const override {
    if (is_stand_in_loaded()) return unsupported("on the simulator it cannot run beside a library: run it alone");
    const OrUnsupported<Fit> fitted = fit(traits(), problem, requested, device.spec());
    if (!fitted) return fitted.why();
    Device& place = device.spec().simulated ? host_memory() : device;
    const PythonObject prepared = function().call("prepare", json_of(problem, fitted->tuning, place));
    const Declarations declares = combined(traits().declares, added);
    const Stage stage{problem, fitted->operands, traits().lse, &device, &place, gaps_for(declares)};

    auto bind = [prepared, stage, layouts = traits().layouts](const Bindings& buffers) {
      const auto bound = std::make_shared<BoundFunction>(prepared, stage, layouts, buffers);
      Call call = [bound] { bound->run(); };
      call.poison = [bound] { bound->poison(); };
      call.collect = [bound] { return bound->collect(); };
      return call;
    };
    return Candidate{.declares = declares,
                     .tuning = fitted->tuning,
                     .notes = {prepared.call("describe").text()},
                     .workspaces = length_tables(problem),
                     .bind = std::move(bind)};
  }

 private:
  PythonObject function() const { return PythonObject::host().call("load", target_); }

  const Traits& traits() const override {
    if (!traits_) traits_ = Traits::read(parse_json(function().call("traits").text(), request()));
    return *traits_;
  }

  std::string target_;  ///< "/path/file.py:function" or "module:function"
  mutable std::optional<Traits> traits_;
};

}  // namespace

std::span<const Adapter> adapters() {
  static constexpr std::array<Adapter, 9> kAdapters{{
      {"sdpa-cudnn", "sdpa:cudnn", "PyTorch's SDPA, with its cuDNN back end"},
      {"sdpa-flash", "sdpa:flash", "PyTorch's SDPA, with its copy of FlashAttention-2"},
      {"sdpa-efficient", "sdpa:efficient", "PyTorch's SDPA, with its memory-efficient back end"},
      {"sdpa-math", "sdpa:math", "PyTorch's SDPA, unfused; it runs on the CPU too"},
      {"flex", "flex:attention", "PyTorch's FlexAttention, compiled"},
      {"fa2", "flash_attention:version_2", "FlashAttention-2 (flash_attn)"},
      {"fa3", "flash_attention:version_3", "FlashAttention-3 (flash_attn_interface)"},
      {"fa4", "flash_attention:version_4", "FlashAttention-4 (flash_attn.cute)"},
      {"flashinfer", "flash_infer:attention", "FlashInfer's batch prefill and decode"},
  }};
  return kAdapters;
}

std::shared_ptr<const Plugin> python_plugin(std::string request, const std::string& path, const std::string& function,
                                            double load_timeout_s) {
  return std::make_shared<PythonPlugin>(std::move(request), fmt::format("{}:{}", path, function), load_timeout_s);
}

std::shared_ptr<const Plugin> python_plugin(const Adapter& adapter, double load_timeout_s) {
  return std::make_shared<PythonPlugin>(std::string(adapter.name),
                                        fmt::format("fmha_bench.adapters.{}", adapter.function), load_timeout_s);
}

}  // namespace fmha
