#include "candidates/builtin/attention_arguments.hpp"

#include <algorithm>
#include <bit>
#include <cctype>
#include <numbers>

#include "candidates/builtin/support.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

abi::Element element_of(DType dtype) {
  return dtype == DType::kBf16   ? abi::Element::kBf16
         : dtype == DType::kFp16 ? abi::Element::kFp16
                                 : abi::Element::kE4m3;
}

const char* enumerator_of(abi::Element element) {
  return element == abi::Element::kBf16 ? "kBf16" : element == abi::Element::kFp16 ? "kFp16" : "kE4m3";
}

struct NamedPacking {
  abi::Packing packing = abi::Packing::plain();
  std::string call = "plain()";  ///< of the function of abi::Packing that gives it
};

NamedPacking cache_packing(const Problem& problem, CacheFormat format) {
  switch (format) {
    case CacheFormat::kNvfp4: return {abi::Packing::nvfp4(static_cast<int>(problem.hd)), "nvfp4(FMHA_HD)"};
    case CacheFormat::kDeepSeekV32: return {abi::Packing::deepseek_v32(), "deepseek_v32()"};
    case CacheFormat::kDeepSeekV4: return {abi::Packing::deepseek_v4(), "deepseek_v4()"};
    case CacheFormat::kDeepSeekV41: return {abi::Packing::deepseek_v41(), "deepseek_v41()"};
    case CacheFormat::kDeepSeekV41Fp4: return {abi::Packing::deepseek_v41_fp4(), "deepseek_v41_fp4()"};
    default: return {};
  }
}

NamedPacking extra_cache_packing(const Problem& problem) {
  return problem.has_extra_cache() ? cache_packing(problem, problem.extra_cache_format()) : NamedPacking{};
}

abi::TopkIndices lists_of(const Problem& problem, int64_t length) {
  const int64_t row_bytes = length * int64_t{sizeof(abi::i32)};
  return {.indices = {.batch_bytes = problem.sq * row_bytes, .row_bytes = row_bytes},
          .length = static_cast<int>(length)};
}

}  // namespace

int tuned(const Tuning& requested, const std::string& axis, int64_t automatic) {
  const auto found = requested.find(axis);
  return static_cast<int>(found == requested.end() ? automatic : found->second);
}

abi::Operands operands_of(const Problem& problem) {
  return {.element = element_of(problem.dtype),
          .kv_element = element_of(problem.kv_dtype()),
          .hd = static_cast<int>(problem.hd),
          .hdv = static_cast<int>(problem.hdv),
          .v_transposed = problem.v_layout == VLayout::kTransposed,
          .window = problem.has_left_edge(),
          .softcap = problem.softcap.has_value(),
          .sinks = problem.sinks,
          .ragged = problem.is_ragged(),
          .paged = problem.is_paged(),
          .shared_kv = problem.shared_kv,
          .topk = problem.has_topk(),
          .packing = cache_packing(problem, problem.cache_format()).packing,
          .extra_packing = extra_cache_packing(problem).packing,
          .mxfp8 = problem.mxfp8};
}

int64_t readable_keys(const Problem& problem, const Sequence& sequence) {
  return problem.has_topk() ? sequence.sk : sequence.seen_keys().end;
}

abi::AttentionShape shape_of(const Problem& problem, int64_t first_key) {
  const double scale = problem.softmax_scale();
  const int64_t widest = problem.has_left_edge() ? problem.sq + problem.sk : 0;
  return {
      .queries = static_cast<int>(problem.sq),
      .keys = static_cast<int>(readable_keys(problem, problem.sequence_of(problem.sq, problem.sk)) - first_key),
      .diagonal = static_cast<int>(problem.diagonal() - first_key),
      .group = abi::Divisor::of(static_cast<int>(problem.group())),
      .scale_log2 = static_cast<float>(problem.softcap.value_or(scale) * std::numbers::log2e),
      .cap_slope = static_cast<float>(2 * std::numbers::log2e * scale / problem.softcap.value_or(1)),
      .window = static_cast<int>(std::min(problem.sequence_of(problem.sq, problem.sk).window.value_or(widest), widest)),
      .first_key = static_cast<int>(first_key)};
}

abi::GlobalTensor global_tensor(const TensorLayout& layout) {
  const int64_t bytes = element_bytes(layout.dtype);
  const bool by_columns = layout.column_stride > 1 && layout.dtype != DType::kFp32;
  return {.batch_bytes = layout.batch_stride * bytes,
          .head_bytes = layout.head_stride * bytes,
          .row_bytes = (by_columns ? layout.column_stride : layout.token_stride) * bytes};
}

abi::AttentionOutputs outputs_of(const DeviceLayout& layout) {
  return {.o = global_tensor(layout.o), .lse = global_tensor(layout.lse)};
}

abi::Pages pages_of(const Problem& problem) {
  return {.per_sequence = problem.is_paged() ? static_cast<int>(pages_per_sequence(problem)) : 0,
          .size = abi::Divisor::of(static_cast<int>(problem.is_paged() ? problem.page_size : problem.sk)),
          .kv_heads = static_cast<int>(problem.kv_heads)};
}

abi::TopkIndices topk_of(const Problem& problem) { return lists_of(problem, problem.topk); }

abi::PackedCaches packed_caches_of(const Problem& problem) {
  const std::vector<PackedCache> caches = packed_caches(problem);
  const auto pages_of_cache = [&](size_t i) -> abi::PackedPages {
    if (i >= caches.size()) return {};
    return {.page_bytes = caches[i].page_bytes(), .page_keys = abi::Divisor::of(static_cast<int>(caches[i].page_keys))};
  };
  return {.first = pages_of_cache(0), .extra = pages_of_cache(1), .extra_topk = lists_of(problem, problem.extra_topk)};
}

Workspace sequence_table(const Problem& problem) {
  std::vector<abi::Sequence> table;
  for (int64_t batch = 0; batch < problem.batch; ++batch) {
    const Sequence sequence = problem.sequence(batch);
    table.push_back({static_cast<int>(sequence.sq), static_cast<int>(readable_keys(problem, sequence)),
                     static_cast<int>(sequence.diagonal)});
  }
  return table_of("sequences", table);
}

Argument::Patch address_patch(size_t offset_bytes, std::string buffer) {
  return {offset_bytes, BufferRef{std::move(buffer)}};
}

void add_workspace(Plan& plan, Argument& argument, size_t offset_bytes, Workspace workspace) {
  argument.patches.push_back(address_patch(offset_bytes, workspace.name));
  plan.workspaces.push_back(std::move(workspace));
}

std::map<std::string, std::string> kernel_defines(const Problem& problem, const Tuning& numbers) {
  const abi::Operands operands = operands_of(problem);
  Tuning all = numbers;
  all.insert({{"hd", operands.hd},
              {"hdv", operands.hdv},
              {"v_transposed", operands.v_transposed},
              {"window", operands.window},
              {"softcap", operands.softcap},
              {"sinks", operands.sinks},
              {"ragged", operands.ragged},
              {"paged", operands.paged},
              {"shared_kv", operands.shared_kv},
              {"lists", operands.topk}});
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  if (problem.chunk > 0) all["chunk"] = std::min(problem.chunk, kMaxRows);
  if (problem.chunk > 0 || rules) all["top_left"] = problem.mask == Mask::kCausalTopLeft;
  if (rules) all["wide_formulas"] = rules->needs_64_bits();
  if (problem.alibi) all["alibi"] = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(problem.heads)));
  if (operands.mxfp8) all["mxfp8"] = 1;
  if (problem.strides != Strides::kDense) all["strided"] = 1;
  std::map<std::string, std::string> defines{{"FMHA_ELEMENT", enumerator_of(operands.element)},
                                             {"FMHA_KV_ELEMENT", enumerator_of(operands.kv_element)},
                                             {"FMHA_PACKING", cache_packing(problem, problem.cache_format()).call},
                                             {"FMHA_EXTRA_PACKING", extra_cache_packing(problem).call}};
  if (problem.has_pair_mask()) defines["FMHA_MASK_SOURCE"] = rules->mask_source();
  if (!problem.score_expr.empty()) defines["FMHA_SCORE_SOURCE"] = rules->score_source();
  for (const auto& [name, value] : all) {
    std::string macro = "FMHA_" + name;
    for (char& letter : macro) letter = static_cast<char>(std::toupper(letter));
    defines[macro] = std::to_string(value);
  }
  return defines;
}

LaunchShape line_shape(int64_t ctas, int threads, int cluster, int shared_bytes) {
  return {.grid = {static_cast<uint32_t>(ctas), 1, 1},
          .block = {static_cast<uint32_t>(threads), 1, 1},
          .cluster = {static_cast<uint32_t>(cluster), 1, 1},
          .shared_bytes = static_cast<uint32_t>(shared_bytes)};
}

}  // namespace fmha
