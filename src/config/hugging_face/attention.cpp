#include "config/hugging_face/attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fmha::hugging_face {
namespace {

template <class Value>
void set(Shape& shape, const char* key, const Value& value) {
  shape[key] = fmt::format("{}", value);
}

double positive(const JsonNode& value) {
  constexpr double kTiny = 1e-12, kHuge = 1e12;
  return value.setting().number(kTiny, kHuge);
}

bool is_latent(const LayerKeys& keys) { return keys.find({"qk_nope_head_dim"}) != nullptr; }
int64_t rope_dim(const LayerKeys& keys) { return keys.at({"qk_rope_head_dim"}).integer(0); }

int64_t head_count(const LayerKeys& keys) {
  const JsonNode* heads = heads_of(keys);
  if (heads != nullptr && heads->kind == JsonNode::Kind::kList)
    heads->fail("a model whose stages differ in heads is not read: give one stage's --heads, --hd and --seqlen");
  return (heads != nullptr ? *heads : keys.at({"num_attention_heads"})).integer(1);
}

int64_t kv_head_count(const LayerKeys& keys, int64_t heads) {
  const JsonNode* given = keys.find({"num_key_value_heads", "num_kv_heads", "n_kv_heads", "kv_n_heads", "n_head_kv",
                                     "multi_query_group_num", "num_query_groups", "num_attention_groups"});
  if (is_latent(keys) || keys.is_off("multi_query_attention")) return heads;
  if (keys.is_on("multi_query") && !keys.is_on("new_decoder_architecture")) return 1;
  return given != nullptr ? given->integer(1) : heads;
}

int64_t head_dim(const LayerKeys& keys, int64_t heads) {
  const JsonNode* given = keys.find({"head_dim", "attention_head_dim", "kv_channels", "d_kv", "d_head", "dim_head",
                                     "attention_head_size", "head_size"});
  if (is_latent(keys)) {
    keys.find({"qk_head_dim"});  // only ever this sum
    return keys.size({"qk_nope_head_dim"}) + rope_dim(keys);
  }
  if (given != nullptr) return given->integer(1);
  // In these families the default is not hidden_size / heads.
  if (keys.stack->type().starts_with("gemma") && !keys.stack->family().role) return keys.size({"head_dim"});
  const int64_t width = keys.size({"hidden_size", "n_embd", "n_embed", "d_model", "dim", "embed_dim", "emb_dim"});
  if (width % heads != 0)
    keys.stack->part().fail(
        fmt::format("{} heads do not divide the hidden size, {}: add the key 'head_dim'", heads, width));
  return width / heads;
}

/// Nothing for the usual one.
std::optional<double> scale_of(const LayerKeys& keys, int64_t hd) {
  const Family& family = keys.stack->family();
  const JsonNode* scalar = keys.find({"query_pre_attn_scalar"});
  if (scalar != nullptr && !(keys.stack->is_default(*scalar) && scalar->integer(1) == hd))
    return 1 / std::sqrt(positive(*scalar));
  if (const JsonNode* scale = keys.find({"attention_multiplier", "softmax_scale"})) return positive(*scale);
  if (keys.is_off("scale_attn_weights")) return 1;
  if (family.scale_power) return std::pow(family.scale_factor * static_cast<double>(hd), *family.scale_power);
  return std::nullopt;
}

Shape shape_of(const Layer& layer) {
  const LayerKeys& keys = layer.keys;
  const Family& family = keys.stack->family();
  const bool has_window = layer.reach == Reach::kWindow;
  int64_t heads = head_count(keys), hd = head_dim(keys, heads);
  if (keys.stack->type() == "convbert") {  // convolutions take half of the width
    heads = std::max<int64_t>(heads / keys.size({"head_ratio"}), 1);
    hd = keys.size({"hidden_size"}) / heads / 2;
  }
  int64_t kv_heads = kv_head_count(keys, heads);
  if (has_window && keys.stack->find("swa_num_key_value_heads") == nullptr) kv_heads *= family.window_kv_factor;

  // Gemma 4's layers with no window have heads of their own, unless per_layer_config has taken their place.
  const JsonNode* global_hd = keys.find({"global_head_dim"});
  const JsonNode* global_kv_heads = keys.find({"num_global_key_value_heads"});
  const bool shares_k_and_v = keys.is_on("attention_k_eq_v");
  if (!has_window && keys.stack->find("per_layer_config") == nullptr) {
    if (global_hd != nullptr) hd = global_hd->integer(1);
    if (global_kv_heads != nullptr && shares_k_and_v) kv_heads = global_kv_heads->integer(1);
  }

  Shape shape{{"mask", "none"}};
  set(shape, "heads", heads);
  set(shape, "kv-heads", kv_heads);
  set(shape, "hd", hd);
  if (const JsonNode* hdv = keys.find({"v_head_dim"})) set(shape, "hdv", hdv->integer(1));
  if (const std::optional<double> scale = scale_of(keys, hd)) set(shape, "scale", *scale);
  const JsonNode* cap = keys.find({"attn_logit_softcapping", "attn_logit_softcap", "attention_logit_cap"});
  if (cap != nullptr && cap->text != "Infinity" && cap->text != "0" && cap->text != "0.0")
    set(shape, "softcap", positive(*cap));
  const JsonNode* sinks = keys.find({has_window ? "add_swa_attention_sink_bias" : "add_full_attention_sink_bias"});
  if (sinks != nullptr ? sinks->setting().is_on()
                       : std::ranges::count(family.sinks, has_window ? "window" : "full") > 0)
    set(shape, "sinks", true);
  return shape;
}

/// The scale stays that of the presets, so that a config and its preset give the same cases.
void note_yarn(const LayerKeys& keys, double scale) {
  const JsonNode* rope = keys.find({"rope_parameters", "rope_scaling"});
  const JsonNode* weight = rope != nullptr ? rope->find("mscale_all_dim") : nullptr;
  if (weight == nullptr || rope->find("factor") == nullptr) return;
  const double stretch = std::max(positive(rope->at("factor")), 1.0);
  const double factor = 1 + 0.1 * weight->setting().parse_number(weight->scalar()) * std::log(stretch);
  if (factor != 1)
    keys.stack->note(fmt::format("YaRN's mscale_all_dim is left out of the scale; to apply it, add --scale {:.6g}",
                                 scale * factor * factor));
}

/// Decode attends to the latent cache itself, and so does prefill where an indexer picks the keys.
Attention latent_attention(const LayerKeys& keys, const Shape& expanded) {
  const int64_t hd = head_dim(keys, 1);
  const double scale = scale_of(keys, hd).value_or(1 / std::sqrt(static_cast<double>(hd)));
  note_yarn(keys, scale);
  const JsonNode* rank = keys.find({"kv_lora_rank"});
  if (rank == nullptr) {
    keys.stack->note("without kv_lora_rank, the latent cache is unknown, so only prefill runs");
    return {.prefill = expanded};
  }
  Shape absorbed = expanded;
  set(absorbed, "kv-heads", 1);
  set(absorbed, "hd", rank->integer(1) + rope_dim(keys));
  set(absorbed, "hdv", rank->integer(1));
  set(absorbed, "shared-kv", true);
  set(absorbed, "scale", scale);
  return {expanded.contains("topk") ? absorbed : expanded, absorbed};
}

/// Null if the layer attends to every key.
const JsonNode* topk_of(const Layer& layer) {
  const LayerKeys& keys = layer.keys;
  if (layer.reach != Reach::kIndexed && (layer.reach != Reach::kFull || !is_latent(keys))) return nullptr;
  // The indexer's own sizes: it runs before the attention kernel.
  for (const char* name : {"index_n_heads", "index_head_dim", "indexer_types"}) keys.find({name});
  const JsonNode* topk = keys.find({"index_topk"});
  if (topk == nullptr && layer.reach == Reach::kIndexed)
    keys.stack->note("its indexed_attention layers have no index_topk, and run on every key; --topk makes them sparse");
  return topk;
}

/// Families differ in whether the number counts one side or both.
void set_two_sided_window(const LayerKeys& keys, const JsonNode& window, Shape& shape) {
  const std::optional<int64_t> sides = keys.stack->family().window_sides;
  if (!sides)
    return keys.stack->note(
        fmt::format("{} is a two-sided window, and how it counts is not known: those layers see every key. "
                    "Give --window-left and --window-right",
                    window.key));
  set(shape, "window-left", (window.integer(1) - keys.stack->family().window_own_keys) / *sides);
  set(shape, "window-right", window.integer(1) / *sides);
}

Attention attention_of(const Layer& layer, bool is_causal) {
  const LayerKeys& keys = layer.keys;
  Shape shape = shape_of(layer);
  const JsonNode* window = layer.reach == Reach::kWindow ? window_of(keys) : nullptr;
  if (layer.reach == Reach::kChunk) set(shape, "chunk", keys.size({"attention_chunk_size"}));
  if (!is_causal) {
    if (window != nullptr) set_two_sided_window(keys, *window, shape);
    return {.prefill = shape};
  }
  set(shape, "mask", "causal");
  if (window != nullptr) {
    // These two count otherwise than sliding_window does.
    const JsonNode* both_sides = keys.stack->type() == "modernbert-decoder" ? keys.find({"local_attention"}) : nullptr;
    const JsonNode* before = keys.stack->type() == "mimo_v2_flash" ? keys.find({"sliding_window_size"}) : nullptr;
    set(shape, "window",
        both_sides != nullptr ? both_sides->integer(2) / 2
        : before != nullptr   ? before->integer(1) + 1
                              : window->integer(1));
  }
  if (const JsonNode* topk = topk_of(layer)) set(shape, "topk", topk->integer(1));
  return is_latent(keys) ? latent_attention(keys, shape) : Attention{shape, shape};
}

/// DeepSeek V4: each layer has a window, and most also see compressed keys, either all or those that an indexer picks.
std::vector<Attention> compressed_attention(const LayerKeys& keys) {
  constexpr int64_t kIndexedRatio = 4;
  bool has_window_only = false, has_unindexed = false;
  if (const JsonNode* ratios = keys.find({"compress_ratios"})) {
    // The ratios run on into the layers that predict further tokens, which are no part of the model's own stack.
    const int64_t count = std::min(keys.size({"num_hidden_layers", "n_layers"}), std::ssize(ratios->items()));
    for (int64_t i = 0; i < count; ++i) {
      const int64_t ratio = ratios->items()[static_cast<size_t>(i)].integer(0);
      has_window_only |= ratio == 0;
      has_unindexed |= ratio > kIndexedRatio;
    }
  } else if (const JsonNode* types = keys.find({"layer_types"})) {
    has_window_only = std::ranges::count(types->items(), "sliding_attention", &JsonNode::text) > 0;
    has_unindexed = std::ranges::count(types->items(), "heavily_compressed_attention", &JsonNode::text) > 0;
  }
  if (has_unindexed)
    keys.stack->note("its heavily_compressed_attention layers are left out; for them, set --topk to sk / 128");

  const Layer layer{Reach::kIndexed, keys};
  Shape shape = shape_of(layer);
  set(shape, "mask", "causal");
  set(shape, "kv-heads", 1);
  set(shape, "shared-kv", true);
  set(shape, "sinks", true);
  set(shape, "window", keys.size({"sliding_window", "window_size"}));
  std::vector<Attention> kinds;
  if (has_window_only) kinds.push_back({shape, shape});
  const JsonNode* topk = topk_of(layer);
  set(shape, "topk", (topk != nullptr ? *topk : keys.at({"index_topk"})).integer(1));
  kinds.push_back({shape, shape});
  return kinds;
}

/// The product of its sides, each divided by the patch's.
std::optional<int64_t> patch_count(const JsonNode& image, const JsonNode& patch) {
  int64_t count = 1;
  for (const size_t axis : {0U, 1U}) {
    const auto side = [&](const JsonNode& size) {
      return size.children.size() == 2 ? size.children[axis].integer(1) : size.children.empty() ? size.integer(1) : 0;
    };
    if (side(patch) == 0 || side(image) < side(patch)) return std::nullopt;
    count *= side(image) / side(patch);
  }
  return count;
}

}  // namespace

const JsonNode* heads_of(const LayerKeys& keys) {
  return keys.find({"num_attention_heads", "n_head", "n_heads", "num_heads", "attention_heads"});
}

std::vector<Attention> self_attention(const LayerKeys& keys, bool is_causal) {
  const std::string& type = keys.stack->type();
  if (type == "deepseek_v4" || type == "deepseek_ref" ||
      (keys.find({"compress_ratios"}) != nullptr && keys.find({"index_topk"}) != nullptr))
    return compressed_attention(keys);
  std::vector<Attention> kinds;
  for (const Layer& layer : layers_of(keys)) kinds.push_back(attention_of(layer, is_causal));
  return kinds;
}

Shape cross_attention(LayerKeys keys) {
  keys.prefixes.insert(keys.prefixes.begin(), "cross_");
  return shape_of({Reach::kFull, keys});
}

std::optional<int64_t> image_tokens(const LayerKeys& keys) {
  const JsonNode* image = keys.find({"image_size"});
  const JsonNode* patch = keys.find({"patch_size"});
  const std::optional<int64_t> patches =
      image != nullptr && patch != nullptr ? patch_count(*image, *patch) : std::nullopt;
  if (!patches) {
    keys.stack->note("its input decides the number of tokens: set it with --seqlen");
    return std::nullopt;
  }
  const std::optional<int64_t> class_tokens = keys.stack->family().class_tokens;
  if (!class_tokens)
    keys.stack->note("its tokens are taken to be one image's patches and a class token; --seqlen sets another number");
  const JsonNode* registers = keys.find({"num_register_tokens"});
  return *patches + class_tokens.value_or(1) + (registers != nullptr ? registers->integer(0) : 0);
}

}  // namespace fmha::hugging_face
