#include "config/hugging_face/layers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/console.hpp"

namespace fmha::hugging_face {
namespace {

constexpr int64_t kMaxLayers = 1024;
constexpr const char* kFullType = "full_attention";
constexpr const char* kWindowType = "sliding_attention";
constexpr const char* kChunkType = "chunked_attention";

/// Nothing for a layer that has no softmax attention.
std::optional<Reach> reach_of(const std::string& type, Stack& stack) {
  const auto is = [&](Names names) { return std::ranges::count(names, type) > 0; };
  if (is({kFullType, "attention", "global", "hybrid"})) return Reach::kFull;
  if (is({kWindowType, "local", "hybrid_sliding"})) return Reach::kWindow;
  if (is({kChunkType})) return Reach::kChunk;
  if (is({"indexed_attention", "deepseek_sparse_attention", "qwen_sparse_attention", "minimax_m3_sparse"}))
    return Reach::kIndexed;
  if (is({"linear_attention", "mamba", "recurrent", "conv", "mlp", "moe"})) return std::nullopt;
  constexpr size_t kMaxTypeBytes = 80;
  stack.note(
      fmt::format("layers of type '{}' are not modelled, and run as full attention", abbreviated(type, kMaxTypeBytes)));
  return Reach::kFull;
}

/// The layers that have rotary embeddings are in chunks. `no_rope_layers`, despite its name, has a 1 for each of them.
std::vector<std::string> llama4_types(const LayerKeys& keys) {
  std::vector<std::string> types;
  if (const JsonNode* flags = keys.find({"no_rope_layers"}))
    for (const JsonNode& flag : flags->items()) types.emplace_back(flag.integer(0, 1) == 1 ? kChunkType : kFullType);
  if (!types.empty()) return types;
  const JsonNode* period = keys.find({"no_rope_layer_interval"});
  if (period != nullptr && period->integer(1) == 1) return {kFullType};
  return {kFullType, kChunkType};
}

/// For a config that does not list its layers.
std::vector<std::string> implied_types(const LayerKeys& keys) {
  if (keys.stack->type().starts_with("llama4") && keys.find({"attention_chunk_size"}) != nullptr)
    return llama4_types(keys);
  if (window_of(keys) == nullptr) return {kFullType};
  if (!keys.stack->family().layer_types.empty()) return keys.stack->family().layer_types;
  const JsonNode* first_windowed = keys.find({"max_window_layers"});
  const JsonNode* count = keys.find({"num_hidden_layers"});
  if (first_windowed != nullptr && count != nullptr) {
    if (first_windowed->integer(0) >= count->integer(1)) return {kFullType};
    if (first_windowed->integer(0) > 0) return {kFullType, kWindowType};
  } else if (const JsonNode* period = keys.find({"sliding_window_pattern", "global_attn_every_n_layers"})) {
    if (period->text == "1") return {kFullType};
    return {kFullType, kWindowType};
  }
  return {kWindowType};
}

/// One for each layer, or none if the config has no such list.
std::vector<std::string> listed_types(const LayerKeys& keys) {
  std::vector<std::string> types;
  const JsonNode* list = keys.find({"layer_types", "layers_block_type", "block_types", "attention_layers"});
  const JsonNode* flags = keys.find({"hybrid_layer_pattern"});
  if (list != nullptr)
    for (const JsonNode& item : list->items()) types.push_back(item.scalar());
  else if (flags != nullptr)
    for (const JsonNode& item : flags->items()) types.emplace_back(item.integer(0, 1) == 1 ? kWindowType : kFullType);
  if (std::ssize(types) > kMaxLayers) keys.stack->part().fail(fmt::format("has more than {} layers", kMaxLayers));
  return types;
}

std::map<size_t, const JsonNode*> overrides_by_layer(const LayerKeys& keys) {
  std::map<size_t, const JsonNode*> overrides;
  if (const JsonNode* layers = keys.find({"per_layer_config"}))
    for (const JsonNode& layer : layers->members()) {
      std::string_view digits = layer.key;
      while (digits.size() > 1 && digits.front() == '0') digits.remove_prefix(1);
      overrides[static_cast<size_t>(Setting{layer.origin}.parse_integer(digits, 0, kMaxLayers - 1))] = &layer;
      if (layer.find("skip") != nullptr)
        keys.stack->note("'skip' in per_layer_config is not modelled: every layer runs");
    }
  return overrides;
}

}  // namespace

const JsonNode* window_of(const LayerKeys& keys) {
  const JsonNode* window =
      keys.find({"sliding_window", "sliding_window_size", "attention_window_size", "local_attention_window"});
  if (keys.is_off("use_sliding_window") || window == nullptr) return nullptr;
  return window->text == "Infinity" || window->text == "0" || window->text == "-1" ? nullptr : window;
}

std::vector<Layer> layers_of(const LayerKeys& keys) {
  // A list of the layers, or a window that is off, leaves these nothing to say.
  for (const char* name : {"max_window_layers", "sliding_window_pattern", "global_attn_every_n_layers",
                           "full_attention_interval", "attn_layer_period", "attn_layer_offset", "attn_layer_indices"})
    keys.find({name});
  const std::map<size_t, const JsonNode*> overrides = overrides_by_layer(keys);
  std::vector<std::string> types = listed_types(keys);
  bool is_listed = !types.empty();
  if (!is_listed) types = implied_types(keys);
  if (const JsonNode* count = is_listed || types.size() > 1 ? nullptr : keys.find({"num_hidden_layers"});
      count != nullptr && count->kind == JsonNode::Kind::kScalar) {
    types.resize(static_cast<size_t>(count->integer(1, kMaxLayers)), std::string(types.front()));
    is_listed = true;
  }
  if (!is_listed && !overrides.empty()) keys.at({"per_layer_config"}).fail("needs the key 'layer_types' beside it");

  std::vector<Layer> layers;
  for (size_t index = 0; index < types.size(); ++index) {
    const std::optional<Reach> reach = reach_of(types[index], *keys.stack);
    if (!reach) continue;
    Layer layer{*reach, keys};
    if (is_listed) layer.keys.index = index;
    if (overrides.contains(index)) layer.keys.overrides = overrides.at(index);
    if (window_of(layer.keys) == nullptr && layer.reach == Reach::kWindow) layer.reach = Reach::kFull;
    if (layer.reach == Reach::kChunk && layer.keys.find({"attention_chunk_size"}) == nullptr) {
      keys.stack->note(
          "its chunked_attention layers have no attention_chunk_size, and run on every key; --chunk sets one");
      layer.reach = Reach::kFull;
    }
    if (layer.reach == Reach::kWindow) layer.keys.prefixes.emplace_back("swa_");
    layers.push_back(layer);
  }
  if (layers.empty()) keys.stack->part().fail("none of its layers has softmax attention");
  std::ranges::stable_partition(
      layers, [](const Layer& layer) { return layer.reach != Reach::kWindow && layer.reach != Reach::kChunk; });
  return layers;
}

}  // namespace fmha::hugging_face
