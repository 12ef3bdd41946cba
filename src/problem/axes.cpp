#include "problem/axes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

#include "core/digest.hpp"
#include "core/text.hpp"
#include "problem/features.hpp"
#include "problem/mxfp8.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

/// A ragged batch's lengths and an expression get a digest, which is short, and the same on every machine.
std::string value_in_id(const Axis& axis, const Problem& problem) {
  if (axis.type.parse && !axis.is_text()) return axis.text(problem);
  Digest32 digest;
  if (axis.is_text()) digest.add(replace_all(axis.text(problem), " ", ""));
  for (int64_t b = 0; !axis.is_text() && b < problem.batch; ++b)
    digest.add(fmt::format("{}x{},", problem.q_lens[b], problem.kv_lens[b]));
  return fmt::format("{:08x}", digest.value());
}

/// The words of both caches' formats.
std::vector<FeatureWord> format_words() {
  const auto word = [](CacheFormat format, std::string_view phrase) {
    return FeatureWord{name_of(format), phrase, name_of(format)};
  };
  return {{"fp8-cache", "an fp8 cache", "fp8"},
          word(CacheFormat::kNvfp4, "an NVFP4 cache"),
          word(CacheFormat::kDeepSeekV32, "DeepSeek V3.2's cache"),
          word(CacheFormat::kDeepSeekV4, "DeepSeek V4's cache"),
          word(CacheFormat::kDeepSeekV41, "DeepSeek V4.1's fp8 cache"),
          word(CacheFormat::kDeepSeekV41Fp4, "DeepSeek V4.1's fp4 cache")};
}

/// In the follower's type.
AxisValue value_of_leader(const Axis& axis, const Problem& problem) {
  AxisValue value = axis_named(axis.leader).type.get(problem);
  if (const auto* format = std::get_if<InputFormat>(&value)) return static_cast<CacheFormat>(*format);
  return value;
}

Conflict blame(std::string_view axis, std::string reason) { return {&axis_named(axis), std::move(reason)}; }

std::optional<Conflict> conflict_in_packed_cache(const Problem& problem) {
  if (!problem.packed_cache) return std::nullopt;
  const int64_t columns = packed_layout(*problem.packed_cache).columns;
  std::vector<std::string> flags;
  if (problem.hd != columns) flags.push_back(fmt::format("--hd {}", columns));
  if (problem.hdv != PackedLayout::kValueColumns) flags.push_back(fmt::format("--hdv {}", PackedLayout::kValueColumns));
  if (problem.kv_heads != 1) flags.emplace_back("--kv-heads 1");
  if (!problem.shared_kv) flags.emplace_back("--shared-kv");
  if (problem.dtype != DType::kBf16) flags.emplace_back("--dtype bf16");
  if (flags.empty()) return std::nullopt;
  return blame("kv_dtype",
               fmt::format("{} holds one shared KV head of {}/{} under bf16 queries: set {}",
                           name_of(*problem.packed_cache), columns, PackedLayout::kValueColumns, join(flags, " ")));
}

std::optional<Conflict> conflict_in_nvfp4_cache(const Problem& problem) {
  if (!problem.nvfp4_cache) return std::nullopt;
  if (problem.dtype == DType::kFp8)
    return blame("kv_dtype", "nvfp4 goes with 16-bit queries: set --dtype bf16 or fp16");
  if (problem.hd % kNvfp4BlockColumns != 0 || problem.hdv % kNvfp4BlockColumns != 0)
    return blame("kv_dtype", "nvfp4 has a scale for each 16 columns: make --hd and --hdv multiples of 16");
  if (problem.shared_kv || problem.v_layout != VLayout::kRow)
    return blame("kv_dtype", "nvfp4 holds a V of its own, by rows: leave out --shared-kv and --v-layout transposed");
  return std::nullopt;
}

std::optional<Conflict> conflict_in_mxfp8(const Problem& problem) {
  if (!problem.mxfp8) return std::nullopt;
  if (problem.hd % kMxBlock != 0)
    return blame("dtype", "mxfp8 has a scale for each 32 columns of Q and K: make --hd a multiple of 32");
  if (problem.shared_kv || problem.is_paged() || problem.has_topk())
    return blame("dtype", "mxfp8 has a scale for each 32 keys of V: leave out --shared-kv, --page-size and --topk");
  return std::nullopt;
}

std::optional<Conflict> conflict_in_strides(const Problem& problem) {
  if (problem.strides == Strides::kDense) return std::nullopt;
  if (problem.is_paged() || problem.has_block_scales() || problem.v_layout != VLayout::kRow)
    return blame("strides", "pages, packed caches and a transposed V have strides of their own: set this to dense");
  if (problem.strides == Strides::kFused && problem.fp8_cache)
    return blame("strides", "slices of one tensor have one type: leave out --kv-dtype, or set this to padded");
  return std::nullopt;
}

std::optional<Conflict> conflict_with_topk(const Problem& problem) {
  for (const char* axis : {"window_left", "window_right", "chunk", "mask_expr", "mask_tensor", "score_expr", "alibi"})
    if (problem.has_topk() && !axis_named(axis).is_default(problem))
      return blame(axis, "top-k goes only with a causal mask and --window: leave out this, or --topk");
  return std::nullopt;
}

std::optional<Conflict> conflict_in_pair_rules(const Problem& problem) try {
  constexpr double kMaxPairs = 0x1p38;
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  if (!rules || (!problem.has_pair_mask() && problem.score_expr.empty())) return std::nullopt;
  if (static_cast<double>(rules->mask_batches() * rules->mask_heads()) * static_cast<double>(problem.sq * problem.sk) >
      kMaxPairs)
    return Conflict{nullptr, fmt::format("{} has over 2^38 pairs for an expression to tell apart: lower --sq or --sk",
                                         id_of(problem))};
  rules->counts();
  return std::nullopt;
} catch (const RuleError& error) {
  return blame(error.axis(), error.what());
}

std::optional<Conflict> conflict_in_extra_cache(const Problem& problem) {
  if (!problem.has_extra_cache()) {
    for (const char* axis : {"extra_topk", "extra_kv_dtype", "extra_page_size"})
      if (!axis_named(axis).is_default(problem))
        return blame(axis, "it is for a second cache: add --extra-sk, or set this to off");
    return std::nullopt;
  }
  if (!problem.packed_cache)
    return blame("extra_sk", "a second cache goes with one of DeepSeek's: add --kv-dtype deepseek-v4, for example");
  if (!problem.has_topk() || problem.extra_topk == 0)
    return blame("extra_sk", "each of two caches is read by its own indices: give both --topk and --extra-topk");
  if (problem.extra_format &&
      (problem.packed_cache != CacheFormat::kDeepSeekV41 || problem.extra_format != CacheFormat::kDeepSeekV41Fp4))
    return blame("extra_kv_dtype",
                 "a second cache has the format of the first, or is deepseek-v4.1-fp4 beside deepseek-v4.1");
  if (problem.extra_page_size && !problem.is_paged())
    return blame("extra_page_size", "both caches are paged, or neither: add --page-size, or set this to off");
  return std::nullopt;
}

}  // namespace

std::span<const Axis> axes() {
  using enum Axis::InFile;
  constexpr FeatureWord kExtraKv{"extra-kv", "a second cache"};
  constexpr FeatureWord kBand{"band", "a two-sided window"};
  constexpr FeatureWord kPairMask{"mask", "a mask by expression or tensor"};
  // clang-format off
  static const std::vector<Axis> kAxes{
      {.name = "batch", .type = size_type(&Problem::batch), .help = "Sequences", .aliases = {"batch-size"},
       .fallback = "1", .id_part = "b{}", .is_always_named = true, .in_file = kTensors},
      {.name = "heads", .type = size_type(&Problem::heads), .help = "Query heads", .aliases = {"nheads", "num-heads"},
       .fallback = "1", .id_part = "h{}", .is_always_named = true, .in_file = kTensors},
      {.name = "kv_heads", .type = size_type(&Problem::kv_heads), .help = "Key and value heads",
       .aliases = {"nheads-kv", "num-kv-heads"}, .fallback = "heads", .leader = "heads", .id_part = "kv{}",
       .is_always_named = true, .in_file = kTensors, .features = {{"gqa", "fewer KV heads"}}},
      {.name = "sq", .type = size_type(&Problem::sq), .help = "Queries; 'sk' follows --sk", .aliases = {"s-q", "seqlen-q"},
       .fallback = "1", .leader = "sk", .id_part = "sq{}", .is_always_named = true, .in_file = kTensors},
      {.name = "sk", .type = size_type(&Problem::sk), .help = "Keys", .aliases = {"s-k", "seqlen-k"},
       .fallback = "128,256,384,512", .id_part = "sk{}", .is_always_named = true, .in_file = kTensors},
      {.name = "hd", .type = size_type(&Problem::hd), .help = "Head dim of Q and K", .aliases = {"head-dim", "headdim"},
       .fallback = "64", .id_part = "hd{}", .is_always_named = true, .in_file = kTensors},
      {.name = "hdv", .type = size_type(&Problem::hdv), .help = "Head dim of V", .aliases = {"head-dim-v", "headdim-v"},
       .fallback = "hd", .leader = "hd", .id_part = "hdv{}", .in_file = kTensors,
       .features = {{"hdv", "another head dim for V"}}},
      {.name = "dtype", .type = dtype_type(), .help = "bf16, fp16, fp8 or mxfp8 (e4m3 in, bf16 out)",
       .fallback = "bf16", .id_part = "{}", .is_always_named = true, .in_file = kTensors,
       .features = {{"bf16", "bf16", "bf16"}, {"fp16", "fp16", "fp16"}, {"fp8", "fp8", "fp8"}, {"mxfp8", "MXFP8", "mxfp8"}}},
      {.name = "mask", .type = choice_type(&Problem::mask), .help = "none, causal (aligned bottom right), causal-top-left",
       .fallback = "none", .id_part = "{}",
       .features = {{"causal", "a causal mask", "causal"}, {"causal-top-left", "a top-left causal mask", "causal-top-left"}}},
      {.name = "v_layout", .type = choice_type(&Problem::v_layout), .help = "row, transposed", .fallback = "row",
       .id_part = "vt", .in_file = kNothing, .features = {{"transposed-v", "a transposed V", "transposed"}}},
      {.name = "scale", .type = scale_type(&Problem::scale), .help = "Softmax scale [1/sqrt(hd)]", .fallback = "auto",
       .id_part = "scale{}"},
      {.name = "window", .type = optional_size_type(&Problem::window),
       .help = "With a causal mask: the last so many keys, the query's own included", .fallback = "off",
       .id_part = "window{}", .features = {{"window", "a window"}}},
      {.name = "softcap", .type = optional_number_type(&Problem::softcap, 1e-3, 1e4),
       .help = "Logits become CAP tanh(logit / CAP)", .fallback = "off", .id_part = "softcap{}",
       .features = {{"softcap", "a softcap"}}},
      {.name = "sinks", .type = switch_type(&Problem::sinks), .help = "One more logit for each head joins the softmax's sum",
       .fallback = "false", .id_part = "sinks", .in_file = kTensors, .features = {{"sinks", "sinks"}}},
      {.name = "q_lens", .type = lengths_type(&Problem::q_lens),
       .help = "One ragged batch: the queries of each sequence [sq each]"},
      {.name = "kv_lens", .type = lengths_type(&Problem::kv_lens), .help = "And their keys [--q-lens]",
       .id_part = "ragged{}", .features = {{"ragged", "a ragged batch"}}},
      {.name = "page_size", .type = optional_size_type(&Problem::page_size), .help = "Keys in a page of a paged KV cache",
       .fallback = "off", .id_part = "page{}", .in_file = kNothing, .features = {{"paged", "a paged cache"}}},
      {.name = "kv_dtype", .type = kv_dtype_type(),
       .help = "Under 16-bit queries: fp8, nvfp4, deepseek-v3.2, deepseek-v4, deepseek-v4.1, deepseek-v4.1-fp4",
       .aliases = {"kv-cache-dtype"}, .fallback = "dtype", .leader = "dtype", .id_part = "kv{}", .in_file = kTensors,
       .features = format_words()},
      {.name = "shared_kv", .type = switch_type(&Problem::shared_kv), .help = "V is the first hdv columns of K",
       .fallback = "false", .id_part = "shared", .features = {{"shared-kv", "shared KV"}}},
      {.name = "topk", .type = optional_size_type(&Problem::topk),
       .help = "Each query sees the keys at so many indices, and its window if there is one", .aliases = {"top-k"},
       .fallback = "off", .id_part = "topk{}", .in_file = kTensors, .features = {{"topk", "top-k indices"}}},
      {.name = "op", .type = choice_type(&Problem::op), .help = "forward, backward (the gradients of Q, K and V)",
       .fallback = "forward", .id_part = "{}", .in_file = kNothing, .features = {{"backward", "the backward pass", "backward"}}},
      {.name = "deterministic", .type = switch_type(&Problem::deterministic), .help = "A backward pass must repeat bit for bit",
       .fallback = "false", .id_part = "deterministic", .in_file = kNothing,
       .features = {{"deterministic", "a deterministic backward pass"}}},
      {.name = "extra_sk", .type = optional_size_type(&Problem::extra_sk),
       .help = "Keys in a second DeepSeek cache, which joins the same softmax", .fallback = "off",
       .id_part = "extrask{}", .in_file = kTensors, .features = {kExtraKv}},
      {.name = "extra_topk", .type = optional_size_type(&Problem::extra_topk),
       .help = "Each query's indices into the second cache", .fallback = "off", .id_part = "extratopk{}",
       .in_file = kTensors, .features = {kExtraKv}},
      {.name = "extra_kv_dtype", .type = extra_kv_dtype_type(), .help = "The second cache's format [--kv-dtype]",
       .fallback = "auto", .id_part = "extrakv{}", .in_file = kTensors, .features = format_words()},
      {.name = "extra_page_size", .type = optional_size_type(&Problem::extra_page_size),
       .help = "Keys in a page of the second cache [--page-size]", .fallback = "auto", .id_part = "extrapage{}",
       .in_file = kNothing, .features = {kExtraKv}},
      {.name = "window_left", .type = optional_count_type(&Problem::window_left),
       .help = "A query sees so many keys before its position", .fallback = "off", .id_part = "left{}", .features = {kBand}},
      {.name = "window_right", .type = optional_count_type(&Problem::window_right),
       .help = "And so many after it", .fallback = "off", .id_part = "right{}", .features = {kBand}},
      {.name = "chunk", .type = optional_size_type(&Problem::chunk),
       .help = "A query sees only the chunk of so many keys that has its position", .fallback = "off",
       .id_part = "chunk{}", .features = {{"chunk", "a mask in chunks"}}},
      {.name = "strides", .type = choice_type(&Problem::strides),
       .help = "Of Q, K and V: dense, padded (with gaps), fused (as slices of one tensor)", .fallback = "dense",
       .id_part = "{}", .in_file = kNothing,
       .features = {{"strides", "strided tensors", "padded"}, {"strides", "strided tensors", "fused"}}},
      {.name = "mask_expr", .type = expression_type(&Problem::mask_expr),
       .help = "A query sees a key where this holds, such as 'key < 64 || key <= position'", .fallback = "off",
       .id_part = "mask{}", .features = {kPairMask}},
      {.name = "mask_tensor", .type = switch_type(&Problem::mask_tensor),
       .help = "And where the file's tensor 'mask' says so; the file sets this", .fallback = "false",
       .id_part = "masktensor", .in_file = kTensors, .features = {kPairMask}},
      {.name = "score_expr", .type = expression_type(&Problem::score_expr),
       .help = "Replaces each logit, such as 'score + 0.1 * (key == 0)'", .fallback = "off", .id_part = "score{}",
       .features = {{"score", "an expression for the logits"}}},
      {.name = "alibi", .type = switch_type(&Problem::alibi),
       .help = "Each logit loses its head's slope times abs(position - key)", .fallback = "false", .id_part = "alibi",
       .features = {{"alibi", "ALiBi"}}},
  };
  // clang-format on
  return kAxes;
}

std::string Axis::flag() const { return replace_all(name, "_", "-"); }

bool Axis::is_switch() const { return std::holds_alternative<bool>(type.get({})); }

bool Axis::is_numeric() const {
  const AxisValue value = type.get({});
  return std::holds_alternative<int64_t>(value) || std::holds_alternative<std::optional<int64_t>>(value) ||
         std::holds_alternative<std::optional<double>>(value);
}

AxisValue Axis::default_in(const Problem& problem) const {
  return follows_by_default() ? value_of_leader(*this, problem) : type.get({});
}

std::vector<ProblemChange> Axis::changes(const Setting& setting) const {
  std::vector<ProblemChange> all;
  for (const std::string& word : is_text() ? setting.texts : setting.words()) {
    if (!leader.empty() && replace_all(plain_name(word), "-", "") == leader)
      all.emplace_back([this](Problem& problem) { type.set(problem, value_of_leader(*this, problem)); });
    else
      std::ranges::move(type.parse(setting, word), std::back_inserter(all));
    setting.require_within_limit(all.size());
  }
  return all;
}

const Axis& axis_named(std::string_view name) {
  const auto found = std::ranges::find(axes(), name, &Axis::name);
  if (found == axes().end()) throw std::logic_error(fmt::format("there is no axis '{}'", name));
  return *found;
}

std::vector<const Axis*> axes_starting_with(std::initializer_list<std::string_view> names) {
  std::vector<const Axis*> ordered;
  for (const std::string_view name : names) ordered.push_back(&axis_named(name));
  for (const Axis& axis : axes())
    if (std::ranges::count(names, axis.name) == 0) ordered.push_back(&axis);
  return ordered;
}

std::string id_of(const Problem& problem) {
  std::vector<std::string> parts;
  for (const Axis& axis : axes()) {
    if (axis.id_part.empty() || (!axis.is_always_named && axis.is_default(problem))) continue;
    parts.push_back(replace_all(axis.id_part, "{}", value_in_id(axis, problem)));
  }
  return join(parts, "-");
}

std::optional<Conflict> conflict_in(const Problem& problem) {
  if (auto conflict = conflict_in_packed_cache(problem)) return conflict;
  if (auto conflict = conflict_in_nvfp4_cache(problem)) return conflict;
  if (auto conflict = conflict_in_mxfp8(problem)) return conflict;
  if (auto conflict = conflict_in_strides(problem)) return conflict;
  if (auto conflict = conflict_with_topk(problem)) return conflict;
  if (auto conflict = conflict_in_extra_cache(problem)) return conflict;
  if (problem.heads % problem.kv_heads != 0)
    return blame("kv_heads", fmt::format("heads ({}) must be a multiple of kv-heads ({}): change --heads or --kv-heads",
                                         problem.heads, problem.kv_heads));
  if (problem.window && problem.mask == Mask::kNone)
    return blame("window",
                 "a window needs a causal mask: add --mask causal, or --window off. For keys on both sides, give "
                 "--window-left and --window-right");
  if (problem.is_paged() && problem.v_layout != VLayout::kRow)
    return blame("page_size", "pages hold V by rows: leave out --v-layout transposed");
  if (problem.shared_kv && problem.v_layout != VLayout::kRow)
    return blame("shared_kv", "V is a part of K's rows: leave out --v-layout transposed");
  if (problem.shared_kv && problem.hdv > problem.hd)
    return blame("shared_kv",
                 fmt::format("V is a part of K's {} columns: lower --hdv from {}", problem.hd, problem.hdv));
  if (problem.deterministic && !problem.is_backward())
    return blame("deterministic",
                 "it is for --op backward: a forward pass must repeat unless its kernel declares otherwise");
  if (const Features lacking = problem.is_backward() ? Features::of(problem) - backward_features() : Features{};
      !lacking.empty())
    return blame("op", fmt::format("the backward pass does not take {}: leave that out", lacking.phrases().front()));
  // In floating point, since all later counts of bytes and FLOPs are 64-bit integers.
  const double head_elements =
      static_cast<double>(problem.batch * problem.heads) * static_cast<double>(problem.hd + problem.hdv);
  const int64_t keys =
      std::max({problem.all_keys(), problem.all_topk(), problem.page_size, problem.extra_page_size.value_or(0)});
  if (head_elements * static_cast<double>(problem.sq * keys) > 0x1p58)
    return Conflict{
        nullptr, fmt::format("{} is too large for any memory: lower --batch, --heads, --sq or --sk", id_of(problem))};
  return conflict_in_pair_rules(problem);
}

}  // namespace fmha
