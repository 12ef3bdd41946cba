#include "problem/layout.hpp"

#include "core/enum_names.hpp"
#include "core/math.hpp"

namespace fmha {

DeviceLayout layout_of(const Problem& problem) {
  const auto layout = [&](std::string_view name) -> TensorLayout {
    const TensorSpec tensor = forward_pass().tensor(name).spec(problem);
    return {.dtype = enum_named<DType>(tensor.format.name).value_or(DType::kFp8),  // a packed cache counts bytes
            .batch_stride = tensor.stride_of('b'),
            .token_stride = tensor.stride_of('s'),
            .head_stride = tensor.stride_of('h'),
            .column_stride = tensor.stride_of('d'),
            .elements = tensor.placement == Placement::kAlias ? 0 : tensor.padded_bytes() / tensor.element_bytes()};
  };
  return {layout("q"), layout("k"), layout("v"), layout("o"), layout("lse")};
}

int64_t pages_per_sequence(const Problem& problem) { return ceil_div(problem.sk, problem.page_size); }

int64_t pool_pages(const Problem& problem) { return problem.batch * pages_per_sequence(problem) + 1; }

}  // namespace fmha
