#include "candidates/builtin/support.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "problem/layout.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

int64_t head_dim_multiple(DType dtype) { return kRowAlignmentBytes / element_bytes(dtype); }

bool takes_head_dims(const Support& support, const Problem& problem) {
  if (support.only_head_dims.empty()) return problem.hd <= support.max_hd && problem.hdv <= support.max_hdv;
  return std::ranges::count(support.only_head_dims, std::pair(problem.hd, problem.hdv)) > 0;
}

std::string head_dims_of(const Support& support) {
  if (support.only_head_dims.empty()) return fmt::format("up to {}/{}", support.max_hd, support.max_hdv);
  std::vector<std::string> pairs;
  for (const auto& [hd, hdv] : support.only_head_dims) pairs.push_back(fmt::format("{}/{}", hd, hdv));
  return join(pairs, " or ");
}

std::optional<Unsupported> check_common_limits(const Problem& problem) {
  // Past this, the fp32 rounding of a row's largest logit alone can overflow its exponential.
  constexpr double kMaxScale = 1e4;
  constexpr double kMinScale = 1e-20;

  if (problem.dtype != DType::kBf16 && problem.dtype != DType::kFp16 && problem.dtype != DType::kFp8)
    return unsupported("the built-in kernels take bf16, fp16 and fp8, not {}", name_of(problem.dtype));
  for (const int64_t dim : {problem.hd, problem.hdv})
    if (const int64_t multiple = head_dim_multiple(problem.kv_dtype()); dim % multiple != 0)
      return unsupported("the built-in kernels take {} head dims that are multiples of {}, not {}",
                         name_of(problem.kv_dtype()), multiple, dim);
  constexpr int64_t kScaleWordColumns = sizeof(uint32_t) * kNvfp4BlockColumns;  // scales are loaded a word at a time
  if (problem.nvfp4_cache && (problem.hd % kScaleWordColumns != 0 || problem.hdv % kScaleWordColumns != 0))
    return unsupported("the built-in kernels take NVFP4 head dims that are multiples of {}", kScaleWordColumns);
  if (problem.nvfp4_cache && layout_of(problem).k.elements / (problem.hd / 2) > INT32_MAX)
    return unsupported("the built-in kernels take an NVFP4 cache of at most {} rows, over all its heads", INT32_MAX);
  if (std::max({problem.sk, problem.all_topk(), problem.batch * problem.heads * problem.sq}) > kMaxRows)
    return unsupported("the built-in kernels take at most {} keys, and as many query rows in all", kMaxRows);
  const auto is_too_large = [](const PackedCache& cache) { return cache.pages * cache.page_keys > INT32_MAX; };
  if ((problem.is_paged() && pool_pages(problem) * problem.page_size > INT32_MAX) ||
      std::ranges::any_of(packed_caches(problem), is_too_large))
    return unsupported("the built-in kernels take a paged cache of at most {} keys in all", INT32_MAX);
  if (const double scale = problem.softmax_scale(); !(scale >= kMinScale && scale <= kMaxScale))
    return unsupported("the built-in kernels take a scale from {} to {}, not {}", kMinScale, kMaxScale, scale);
  if (problem.has_pair_mask() && PairRules::of(problem)->mask_has_reals())
    return unsupported(
        "the built-in kernels take a mask only in whole numbers, since fp32 could decide a pair otherwise");
  if (problem.has_topk() && problem.v_layout == VLayout::kTransposed)
    return unsupported("the built-in kernels gather top-k keys only from a V that is stored by rows");
  return std::nullopt;
}

}  // namespace

Features view_features() { return {"band", "chunk", "strides"}; }

Features pair_features() { return {"mask", "score", "alibi"}; }

std::optional<Unsupported> check_support(std::string_view kernel, const Support& support, const Problem& problem) {
  if (auto why = check_common_limits(problem)) return why;
  if (!takes_head_dims(support, problem))
    return unsupported("{} takes head dims {}, not {}/{}", kernel, head_dims_of(support), problem.hd, problem.hdv);
  const Features asked = Features::of(problem);
  if (const Features lacking = asked - support.takes; !lacking.empty())
    return unsupported("{} does not take {}", kernel, lacking.phrases().front());
  if (const Features absent = support.needs - asked; !absent.empty())
    return unsupported("{} needs {}", kernel, absent.phrases().front());
  return std::nullopt;
}

std::vector<SupportLine> describe(const Support& support) {
  const auto listed = [](const Features& features) { return join(features.phrases(), ", "); };
  const std::string steps =
      fmt::format(", in steps of {} ({} in fp8)", head_dim_multiple(DType::kBf16), head_dim_multiple(DType::kFp8));
  std::vector<SupportLine> lines{{"head dims", head_dims_of(support) + (support.only_head_dims.empty() ? steps : "")},
                                 {"needs", listed(support.needs)},
                                 {"takes", listed(support.takes - support.needs - basic_features())},
                                 {"does not take", listed(Features::all() - support.takes)}};
  std::erase_if(lines, [](const SupportLine& line) { return line.text.empty(); });
  return lines;
}

}  // namespace fmha
