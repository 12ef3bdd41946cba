#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <optional>

#include "config/json_node.hpp"
#include "config/model.hpp"
#include "core/json_text.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

constexpr double kTiny = 1e-12;
constexpr double kHuge = 1e12;

/// By model_type. A nested config leaves out whatever equals its class's default.
constexpr std::string_view kClassDefaults = R"({
  "gemma": {"head_dim": 256},
  "gemma2": {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096,
             "attn_logit_softcapping": 50},
  "gemma3_text": {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "sliding_window": 4096},
  "llama": {"num_attention_heads": 32, "hidden_size": 4096},
  "mistral": {"num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "sliding_window": 4096}
})";

/// The part of the file that describes the language model.
const JsonNode& text_part(const JsonNode& root) {
  for (const char* name : {"thinker_config", "text_config", "llm_config", "language_config"})
    if (const JsonNode* part = root.find(name)) return text_part(*part);
  return root;
}

/// A key that is there, even as null, keeps its value.
JsonNode with_class_defaults(JsonNode config) {
  static const JsonNode kDefaults = parse_json(kClassDefaults, "the defaults");
  const JsonNode* type = config.find("model_type");
  if (const JsonNode* defaults = type != nullptr ? kDefaults.find(type->scalar()) : nullptr)
    for (const JsonNode& member : defaults->members())
      if (std::ranges::count(config.children, member.key, &JsonNode::key) == 0) config.children.push_back(member);
  return config;
}

/// Python writes three numbers that JSON lacks. They become strings, which are refused only under a key that is read.
std::string without_non_finite(std::string_view json) {
  std::string text;
  for (bool in_string = false; !json.empty();) {
    size_t taken = in_string && json.front() == '\\' ? 2 : 1;
    for (const std::string_view word : {"-Infinity", "Infinity", "NaN"})
      if (!in_string && json.starts_with(word)) taken = word.size();
    const std::string_view token = json.substr(0, taken);
    json.remove_prefix(token.size());
    in_string ^= token == "\"";
    if (in_string || token.size() == 1)
      text += token;
    else
      text += fmt::format("\"{}\"", token);
  }
  return text;
}

class HuggingFaceConfig {
 public:
  explicit HuggingFaceConfig(const JsonNode& root) : root_(root), config_(with_class_defaults(text_part(root))) {}

  Model model(const std::string& name) const {
    if (type() == "deepseek_v4") return deepseek_v4(name);
    if (is_latent()) return latent_model(name);
    const Settings layer = layer_settings();
    Model model{.name = name, .decodes = !is_encoder()};
    const JsonNode* window = sliding_window();
    if (window == nullptr || has_layer("full_attention")) model.layers.push_back(layer.overridden_by(global_heads()));
    if (window != nullptr) {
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

  static void take(Settings& settings, const char* key, const JsonNode& value) {
    settings.add(*find_key(key), {value.origin, {value.scalar()}});
  }

  /// An infinite one is none.
  const JsonNode* limit(const char* name) const {
    const JsonNode* value = config_.find(name);
    return value != nullptr && value->text == "Infinity" ? nullptr : value;
  }

  /// Null if no layer has one.
  const JsonNode* sliding_window() const {
    if (is_off("use_sliding_window") || is_encoder() || !has_layer("sliding_attention")) return nullptr;
    const JsonNode* window = limit("sliding_window");
    return window == nullptr || window->text == "0" || window->text == "-1" ? nullptr : window;
  }

  /// Gemma 4's layers with no window have heads of their own.
  Settings global_heads() const {
    Settings settings;
    if (has("global_head_dim")) set(settings, "hd", size({"global_head_dim"}));
    if (is_on("attention_k_eq_v") && has("num_global_key_value_heads"))
      set(settings, "kv-heads", size({"num_global_key_value_heads"}));
    return settings;
  }

  /// Decode attends to the latent cache itself, and so does prefill where an indexer picks the keys.
  Model latent_model(const std::string& name) const {
    const Settings expanded = layer_settings();
    Model model{.name = name, .layers = {expanded}, .decodes = has("kv_lora_rank")};
    if (!model.decodes) return model;
    set(model.decode, "kv-heads", 1);
    set(model.decode, "hd", size({"kv_lora_rank"}) + size({"qk_rope_head_dim"}));
    set(model.decode, "hdv", size({"kv_lora_rank"}));
    set(model.decode, "shared-kv", true);
    set(model.decode, "scale", 1 / std::sqrt(static_cast<double>(expanded.find("hd")->integer(1))));
    if (has("index_topk")) {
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
    if (ratios == nullptr) return has("layer_types") && has_layer("sliding_attention");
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

  bool has(const char* name) const { return config_.find(name) != nullptr; }
  bool is_off(const char* name) const { return has(name) && !config_.at(name).setting().is_on(); }
  bool is_on(const char* name) const { return has(name) && !is_off(name); }
  std::string type() const { return has("model_type") ? config_.at("model_type").scalar() : ""; }
  bool is_latent() const { return has("qk_nope_head_dim"); }
  bool is_vision() const { return has("patch_size") && !has("vocab_size"); }
  bool is_encoder() const { return type().find("bert") != std::string::npos || is_vision(); }

  bool has_layer(std::string_view kind) const {
    if (const JsonNode* kinds = config_.find("layer_types"))
      return std::ranges::count(kinds->items(), kind, &JsonNode::text) > 0;
    if (has("max_window_layers") && has("num_hidden_layers")) {
      const int64_t full_layers = config_.at("max_window_layers").integer(0);
      return kind == "sliding_attention" ? full_layers < size({"num_hidden_layers"}) : full_layers > 0;
    }
    const bool alternates = type().starts_with("gemma") || has("sliding_window_pattern");
    return kind == "sliding_attention" || alternates;
  }

  int64_t head_dim(int64_t heads) const {
    if (is_latent()) return size({"qk_nope_head_dim"}) + size({"qk_rope_head_dim"});
    if (any_of({"head_dim", "kv_channels"}) != nullptr) return size({"head_dim", "kv_channels"});
    if (type().starts_with("gemma")) return size({"head_dim"});  // its default there is not hidden_size / heads
    const int64_t width = size({"hidden_size", "n_embd", "d_model", "dim"});
    if (width % heads != 0)
      config_.fail(fmt::format("{} heads do not divide the hidden size, {}: add the key 'head_dim'", heads, width));
    return width / heads;
  }

  /// A square image's patches, and a class token in all but SigLIP.
  std::optional<int64_t> image_tokens() const {
    const auto is_number = [&](const char* name) { return has(name) && !config_.at(name).text.empty(); };
    if (!is_vision() || !is_number("image_size") || !is_number("patch_size")) return std::nullopt;
    const int64_t side = size({"image_size"}) / size({"patch_size"});
    return side * side + (type().starts_with("siglip") ? 0 : 1);
  }

  /// The language model's own type, where it names one, counts before the whole file's.
  bool is_fp16() const {
    for (const JsonNode* part : {&config_, &root_})
      for (const char* name : {"dtype", "torch_dtype"})
        if (const JsonNode* dtype = part->find(name)) return dtype->text == "float16";
    return false;
  }

  int64_t kv_heads(int64_t heads) const {
    if (is_latent()) return heads;
    if (is_on("multi_query") && !is_on("new_decoder_architecture")) return 1;
    const JsonNode* given = any_of({"num_key_value_heads", "num_kv_heads", "n_kv_heads", "multi_query_group_num"});
    return given != nullptr ? given->integer(1) : heads;
  }

  Settings layer_settings() const {
    Settings settings;
    const int64_t heads = size({"num_attention_heads", "n_head", "n_heads"});
    set(settings, "heads", heads);
    set(settings, "kv-heads", kv_heads(heads));
    set(settings, "hd", head_dim(heads));
    set(settings, "mask", is_encoder() ? "none" : "causal");
    if (has("v_head_dim")) set(settings, "hdv", size({"v_head_dim"}));
    if (const JsonNode* cap = limit("attn_logit_softcapping")) take(settings, "softcap", *cap);
    if (const JsonNode* scalar = config_.find("query_pre_attn_scalar"))
      set(settings, "scale", 1 / std::sqrt(scalar->setting().number(kTiny, kHuge)));
    else if (const JsonNode* scale = config_.find("attention_multiplier"))
      take(settings, "scale", *scale);
    else if (type().starts_with("gemma4"))
      set(settings, "scale", 1);
    if (const std::optional<int64_t> tokens = image_tokens()) set(settings, "sk", *tokens);
    if (type() == "gpt_oss") set(settings, "sinks", true);
    if (is_fp16()) set(settings, "dtype", "fp16");
    return settings;
  }

  const JsonNode& root_;
  JsonNode config_;
};

}  // namespace

Model parse_hugging_face_config(std::string_view bytes, const std::string& source) {
  const JsonNode root = parse_json(without_non_finite(plain_json(bytes, source)), source);
  return HuggingFaceConfig(root).model(source);
}

}  // namespace fmha
