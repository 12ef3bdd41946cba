#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "config/json_node.hpp"
#include "config/model.hpp"

namespace fmha {
namespace {

constexpr double kTiny = 1e-12;
constexpr double kHuge = 1e12;

/// The part of the file that describes the language model.
const JsonNode& text_part(const JsonNode& root) {
  for (const char* name : {"text_config", "llm_config", "language_config"})
    if (const JsonNode* part = root.find(name)) return *part;
  return root;
}

class HuggingFaceConfig {
 public:
  explicit HuggingFaceConfig(const JsonNode& root) : root_(root), config_(text_part(root)) {}

  Model model(const std::string& name) const {
    if (type() == "deepseek_v4") return deepseek_v4(name);
    if (is_latent()) return latent_model(name);
    const Settings layer = layer_settings();
    Model model{.name = name, .decodes = !is_encoder()};
    const JsonNode* window = is_off("use_sliding_window") || is_encoder() ? nullptr : config_.find("sliding_window");
    if (window == nullptr || has_layer("full_attention") || !has_layer("sliding_attention"))
      model.layers.push_back(layer);
    if (window != nullptr && has_layer("sliding_attention")) {
      Settings sliding = layer;
      sliding.add(*find_key("window"), window->setting());
      model.layers.push_back(sliding);
    }
    return model;
  }

 private:
  template <class Value>
  void set(Settings& settings, const char* key, const Value& value) const {
    settings.add(*find_key(key), {config_.origin, {fmt::format("{}", value)}});
  }

  /// Decode attends to the latent cache itself, and so does prefill where an indexer picks the keys.
  Model latent_model(const std::string& name) const {
    const Settings expanded = layer_settings();
    Model model{.name = name, .layers = {expanded}, .decodes = any_of({"kv_lora_rank"}) != nullptr};
    if (!model.decodes) return model;
    set(model.decode, "kv-heads", 1);
    set(model.decode, "hd", size({"kv_lora_rank"}) + size({"qk_rope_head_dim"}));
    set(model.decode, "hdv", size({"kv_lora_rank"}));
    set(model.decode, "shared-kv", true);
    set(model.decode, "scale", 1 / std::sqrt(static_cast<double>(expanded.find("hd")->integer(1))));
    if (any_of({"index_topk"}) != nullptr) {
      set(model.decode, "topk", size({"index_topk"}));
      model.layers = {expanded.overridden_by(model.decode)};
    }
    return model;
  }

  Model deepseek_v4(const std::string& name) const {
    Settings layer = layer_settings();
    set(layer, "shared-kv", true);
    set(layer, "sinks", true);
    set(layer, "window", size({"sliding_window"}));
    Model model{.name = name};
    if (has_window_only_layer()) model.layers.push_back(layer);
    set(layer, "topk", size({"index_topk"}));
    model.layers.push_back(layer);
    return model;
  }

  /// The ratios run on into the layers that predict further tokens, which are no part of the model's own stack.
  bool has_window_only_layer() const {
    const JsonNode* ratios = config_.find("compress_ratios");
    if (ratios == nullptr) return any_of({"layer_types"}) != nullptr && has_layer("sliding_attention");
    const auto first = std::ranges::find(ratios->items(), "0", &JsonNode::text);
    return first != ratios->items().end() && first - ratios->items().begin() < size({"num_hidden_layers"});
  }

  /// The first of these keys that is there.
  const JsonNode* any_of(std::initializer_list<const char*> names) const {
    for (const char* name : names)
      if (const JsonNode* value = config_.find(name)) return value;
    return nullptr;
  }

  int64_t size(std::initializer_list<const char*> names) const {
    const JsonNode* value = any_of(names);
    return (value != nullptr ? *value : config_.at(*names.begin())).integer(1);
  }

  bool is_off(const char* name) const { return any_of({name}) != nullptr && !config_.at(name).setting().is_on(); }
  bool is_on(const char* name) const { return any_of({name}) != nullptr && !is_off(name); }
  std::string type() const { return any_of({"model_type"}) != nullptr ? config_.at("model_type").scalar() : ""; }
  bool is_latent() const { return any_of({"qk_nope_head_dim"}) != nullptr; }
  bool is_encoder() const { return type().find("bert") != std::string::npos || any_of({"patch_size"}) != nullptr; }

  bool has_layer(std::string_view kind) const {
    if (const JsonNode* kinds = config_.find("layer_types"))
      return std::ranges::count(kinds->items(), kind, &JsonNode::text) > 0;
    const bool alternates = type().starts_with("gemma") || any_of({"sliding_window_pattern"}) != nullptr;
    return kind == "sliding_attention" || alternates;
  }

  int64_t head_dim(int64_t heads) const {
    if (is_latent()) return size({"qk_nope_head_dim"}) + size({"qk_rope_head_dim"});
    if (any_of({"head_dim", "kv_channels"}) != nullptr) return size({"head_dim", "kv_channels"});
    if (type().starts_with("gemma")) return size({"head_dim"});  // its default there is not hidden_size / heads
    return size({"hidden_size", "n_embd", "d_model"}) / heads;
  }

  int64_t kv_heads(int64_t heads) const {
    if (is_latent()) return heads;
    if (is_on("multi_query") && !is_on("new_decoder_architecture")) return 1;
    const JsonNode* given = any_of({"num_key_value_heads", "num_kv_heads", "multi_query_group_num"});
    return given != nullptr ? given->integer(1) : heads;
  }

  Settings layer_settings() const {
    Settings settings;
    const int64_t heads = size({"num_attention_heads", "n_head", "n_heads"});
    set(settings, "heads", heads);
    set(settings, "kv-heads", kv_heads(heads));
    set(settings, "hd", head_dim(heads));
    set(settings, "mask", is_encoder() ? "none" : "causal");
    if (any_of({"v_head_dim"}) != nullptr) set(settings, "hdv", size({"v_head_dim"}));
    if (const JsonNode* cap = config_.find("attn_logit_softcapping")) set(settings, "softcap", cap->scalar());
    if (const JsonNode* scalar = config_.find("query_pre_attn_scalar"))
      set(settings, "scale", 1 / std::sqrt(scalar->setting().number(kTiny, kHuge)));
    else if (const JsonNode* scale = config_.find("attention_multiplier"))
      set(settings, "scale", scale->scalar());
    if (type() == "gpt_oss") set(settings, "sinks", true);
    const auto is_half = [&](const char* key) { return root_.find(key) != nullptr && root_.at(key).text == "float16"; };
    if (is_half("torch_dtype") || is_half("dtype")) set(settings, "dtype", "fp16");
    return settings;
  }

  const JsonNode& root_;
  const JsonNode& config_;
};

}  // namespace

Model parse_hugging_face_config(std::string_view bytes, const std::string& source) {
  const JsonNode root = parse_json(bytes, source);
  return HuggingFaceConfig(root).model(source);
}

}  // namespace fmha
