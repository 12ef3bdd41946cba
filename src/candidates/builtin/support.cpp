#include "candidates/builtin/support.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "problem/layout.hpp"

namespace fmha {
namespace {

struct FeatureTest {
  Feature feature;
  const char* name;
  bool (*is_in)(const Problem& problem);
};

constexpr auto kFeatures = std::to_array<FeatureTest>({
    {Feature::kFp8, "fp8", [](const Problem& p) { return p.dtype == DType::kFp8; }},
    {Feature::kFp8Cache, "an fp8 cache", [](const Problem& p) { return p.kv_dtype() != p.dtype; }},
    {Feature::kWindow, "a window", [](const Problem& p) { return p.window.has_value(); }},
    {Feature::kSoftcap, "a softcap", [](const Problem& p) { return p.softcap.has_value(); }},
    {Feature::kSinks, "sinks", [](const Problem& p) { return p.sinks; }},
    {Feature::kTransposedV, "a transposed V", [](const Problem& p) { return p.v_layout == VLayout::kTransposed; }},
    {Feature::kRagged, "a ragged batch", [](const Problem& p) { return p.is_ragged(); }},
    {Feature::kPaged, "a paged cache", [](const Problem& p) { return p.is_paged(); }},
    {Feature::kSharedKv, "shared KV", [](const Problem& p) { return p.shared_kv; }},
    {Feature::kLists, "top-k lists", [](const Problem& p) { return p.has_lists(); }},
});

int64_t head_dim_multiple(DType dtype) { return kRowAlignmentBytes / element_bytes(dtype); }

bool holds(const std::vector<Feature>& features, Feature feature) {
  return std::ranges::find(features, feature) != features.end();
}

bool takes_head_dims(const Support& support, const Problem& problem) {
  if (support.only_head_dims.empty()) return problem.hd <= support.most_hd && problem.hdv <= support.most_hdv;
  return std::ranges::count(support.only_head_dims, std::pair(problem.hd, problem.hdv)) > 0;
}

std::string head_dims_of(const Support& support) {
  if (support.only_head_dims.empty()) return fmt::format("up to {}/{}", support.most_hd, support.most_hdv);
  std::vector<std::string> pairs;
  for (const auto& [hd, hdv] : support.only_head_dims) pairs.push_back(fmt::format("{}/{}", hd, hdv));
  return join(pairs, " or ");
}

std::optional<Unsupported> check_common_limits(const Problem& problem) {
  constexpr int64_t kMostRows = int64_t{1} << 29;  // sums of a few such numbers fit an int
  // Past this, the fp32 rounding of a row's largest logit alone can overflow its exponential.
  constexpr double kMostScale = 1e4;
  constexpr double kLeastScale = 1e-20;

  if (problem.dtype != DType::kBf16 && problem.dtype != DType::kFp16 && problem.dtype != DType::kFp8)
    return unsupported("the built-in kernels take bf16, fp16 and fp8, not {}", name_of(problem.dtype));
  for (const int64_t dim : {problem.hd, problem.hdv})
    if (const int64_t multiple = head_dim_multiple(problem.kv_dtype()); dim % multiple != 0)
      return unsupported("the built-in kernels take {} head dims that are multiples of {}, not {}",
                         name_of(problem.kv_dtype()), multiple, dim);
  if (std::max({problem.sk, problem.topk, problem.batch * problem.heads * problem.sq}) > kMostRows)
    return unsupported("the built-in kernels take at most {} keys, and as many query rows in all", kMostRows);
  if (problem.is_paged() && pool_pages(problem) * problem.page_size > INT32_MAX)
    return unsupported("the built-in kernels take a paged cache of at most {} keys in all", INT32_MAX);
  if (const double scale = problem.softmax_scale(); !(scale >= kLeastScale && scale <= kMostScale))
    return unsupported("the built-in kernels take a scale from {} to {}, not {}", kLeastScale, kMostScale, scale);
  if (problem.has_lists() && problem.v_layout == VLayout::kTransposed)
    return unsupported("the built-in kernels gather listed keys only from a V that is stored by rows");
  return std::nullopt;
}

}  // namespace

std::vector<Feature> all_features() {
  std::vector<Feature> features(kFeatures.size());
  std::ranges::transform(kFeatures, features.begin(), &FeatureTest::feature);
  return features;
}

std::vector<Feature> features_of(const Problem& problem) {
  std::vector<Feature> features;
  for (const FeatureTest& test : kFeatures)
    if (test.is_in(problem)) features.push_back(test.feature);
  return features;
}

std::optional<Unsupported> check_support(std::string_view kernel, const Support& support, const Problem& problem) {
  if (auto why = check_common_limits(problem)) return why;
  if (!takes_head_dims(support, problem))
    return unsupported("{} takes head dims {}, not {}/{}", kernel, head_dims_of(support), problem.hd, problem.hdv);
  for (const auto& [feature, name, is_in] : kFeatures) {
    if (is_in(problem) && holds(support.lacks, feature)) return unsupported("{} does not take {}", kernel, name);
    if (!is_in(problem) && holds(support.needs, feature)) return unsupported("{} needs {}", kernel, name);
  }
  return std::nullopt;
}

std::vector<SupportLine> describe(const Support& support) {
  std::vector<std::string> needed, taken, lacked;
  for (const FeatureTest& test : kFeatures) {
    std::vector<std::string>& names = holds(support.needs, test.feature)   ? needed
                                      : holds(support.lacks, test.feature) ? lacked
                                                                           : taken;
    names.emplace_back(test.name);
  }
  const std::string steps =
      fmt::format(", in steps of {} ({} in fp8)", head_dim_multiple(DType::kBf16), head_dim_multiple(DType::kFp8));
  std::vector<SupportLine> lines{{"head dims", head_dims_of(support) + (support.only_head_dims.empty() ? steps : "")},
                                 {"needs", join(needed, ", ")},
                                 {"takes", join(taken, ", ")},
                                 {"does not take", join(lacked, ", ")}};
  std::erase_if(lines, [](const SupportLine& line) { return line.text.empty(); });
  return lines;
}

}  // namespace fmha
