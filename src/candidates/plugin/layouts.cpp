#include "candidates/plugin/layouts.hpp"

#include <algorithm>
#include <cstring>

#include "core/math.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

}  // namespace

std::vector<TensorSpec> tensors_in_layouts(const Problem& problem, const Layouts& layouts) {
  std::vector<TensorSpec> tensors = tensors_of(problem);
  for (TensorSpec& tensor : tensors) {
    if (tensor.placement == Placement::kAlias)
      tensor.strides = std::ranges::find(tensors, tensor.alias, &TensorSpec::name)->strides;
    else if (layouts.contains(tensor.name) && tensor.placement != Placement::kTransposed &&
             tensor.placement != Placement::kPacked)
      tensor.lay_out(layouts.at(tensor.name));
  }
  return tensors;
}

void copy_elements(const TensorSpec& from, std::span<const std::byte> from_bytes, const TensorSpec& to,
                   std::span<std::byte> to_bytes) {
  const bool rows_are_dense = from.strides.back() == 1 && to.strides.back() == 1;
  const size_t outer_rank = from.shape.size() - (rows_are_dense ? 1 : 0);
  const int64_t run_bytes = from.element_bytes() * (rows_are_dense ? from.shape.back() : 1);
  int64_t runs = run_bytes > 0 ? 1 : 0;
  for (size_t i = 0; i < outer_rank; ++i) runs *= from.shape[i];
  if (runs == 0) return;
  parallel_chunks(runs, ceil_div(kChunkBytes, run_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run) {
      int64_t source = 0, target = 0, rest = run;
      for (size_t i = outer_rank; i-- > 0; rest /= from.shape[i]) {
        source += rest % from.shape[i] * from.strides[i];
        target += rest % from.shape[i] * to.strides[i];
      }
      std::memcpy(&to_bytes[target * to.element_bytes()], &from_bytes[source * from.element_bytes()], run_bytes);
    }
  });
}

}  // namespace fmha
