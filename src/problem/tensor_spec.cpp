#include "problem/tensor_spec.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "core/math.hpp"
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
