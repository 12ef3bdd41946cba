#include "problem/tensor_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <ranges>

#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace fmha {

int64_t TensorSpec::stride_of(char letter) const {
  const size_t i = letters.find(letter);
  return i == std::string_view::npos ? 0 : strides[i];
}

int64_t TensorSpec::bytes() const {
  int64_t last = 0;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  return format.bytes_of(last + 1);
}

int64_t TensorSpec::padded_bytes() const {
  int64_t elements = 0;
  for (size_t i = 0; i < shape.size(); ++i) elements = std::max(elements, shape[i] * strides[i]);
  return format.bytes_of(elements);
}

bool TensorSpec::lies_like(const TensorSpec& other) const {
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] > 1 && strides[i] != other.strides[i]) return false;
  return true;
}

void TensorSpec::lay_out(std::string_view order) {
  int64_t stride = 1;
  for (const char letter : std::views::reverse(order)) {
    const size_t i = letters.find(letter);
    strides[i] = stride;
    stride *= shape[i];
    if (letter == order.back() && letter != 'd' && letters.ends_with('d'))
      stride = round_up(stride, 8 * kRowAlignmentBytes / format.bits);
  }
}

void copy_elements(const TensorSpec& from, std::span<const std::byte> from_bytes, const TensorSpec& to,
                   std::span<std::byte> to_bytes) {
  constexpr int64_t kChunkBytes = 1 << 20;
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

std::vector<int64_t> TensorKind::dense_shape(const Problem& problem) const {
  std::vector<int64_t> shape(dimensions.size());
  std::ranges::transform(dimensions, shape.begin(), [&](const Dimension& one) { return one.size(problem); });
  return shape;
}

std::string TensorKind::dimensions_text() const {
  std::vector<std::string> names(dimensions.size());
  std::ranges::transform(dimensions, names.begin(), &Dimension::name);
  return fmt::format("[{}]", join(names, ", "));
}

TensorSpec TensorKind::spec(const Problem& problem) const {
  TensorSpec tensor{std::string(name), role, format(problem), letters, dense_shape(problem)};
  tensor.title = title;
  tensor.strides.assign(dimensions.size(), 1);
  for (size_t i = dimensions.size() - 1; i > 0; --i) tensor.strides[i - 1] = tensor.strides[i] * tensor.shape[i];
  if (place != nullptr) place(problem, tensor);
  return tensor;
}

}  // namespace fmha
