#include "check/explain/script_tensor.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "core/number_format.hpp"
#include "sim/machine/global_memory.hpp"

namespace fmha::explaining {
namespace {

TensorView with_columns(const ScriptTensor& tensor, int column_dimension) {
  TensorView view{&tensor, column_dimension};
  for (int dimension = 0; dimension < std::ssize(tensor.shape); ++dimension)
    if (dimension != column_dimension) view.row_dimensions.push_back(dimension);
  return view;
}

/// Orders the rows' dimensions as the model's: by their places if the shapes agree, and otherwise by their sizes.
bool follow_model(TensorView& view, const TensorView& model) {
  const TensorView plain = with_columns(*model.tensor, model.column_dimension);
  const bool has_same_shape = view.row_shape() == plain.row_shape();
  std::vector<int> free = view.row_dimensions;
  std::vector<int> ordered;
  for (const int of_model : model.row_dimensions) {
    const int64_t size = model.tensor->shape[of_model];
    if (has_same_shape) {
      ordered.push_back(free[std::ranges::find(plain.row_dimensions, of_model) - plain.row_dimensions.begin()]);
    } else if (size > 1) {
      const auto found = std::ranges::find(free, size, [&](int dimension) { return view.tensor->shape[dimension]; });
      if (found == free.end()) return false;
      ordered.push_back(*found);
      free.erase(found);
    }
  }
  view.row_dimensions = std::move(ordered);
  return view.rows() == model.rows();
}

}  // namespace

int64_t ScriptTensor::elements() const {
  return std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

uint64_t ScriptTensor::end() const {
  int64_t last = 0;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  return address + (last + 1) * element_bytes(dtype);
}

TensorView TensorView::of(const ScriptTensor& tensor) {
  auto contiguous = static_cast<int>(tensor.shape.size()) - 1;
  for (int dimension = 0; dimension < std::ssize(tensor.shape); ++dimension)
    if (tensor.strides[dimension] == 1 && tensor.shape[dimension] > 1) contiguous = dimension;
  return with_columns(tensor, contiguous);
}

std::vector<TensorView> TensorView::like(const TensorView& model, const ScriptTensor& tensor) {
  std::vector<TensorView> views;
  for (int dimension = 0; dimension < std::ssize(tensor.shape); ++dimension)
    if (TensorView view = with_columns(tensor, dimension); view.columns() > 1 && follow_model(view, model))
      views.insert(tensor.strides[dimension] == 1 ? views.begin() : views.end(), std::move(view));
  return views;
}

std::vector<int64_t> TensorView::row_shape() const {
  std::vector<int64_t> shape;
  for (const int dimension : row_dimensions) shape.push_back(tensor->shape[dimension]);
  return shape;
}

void TensorView::move_inward(size_t place) {
  const auto moved = row_dimensions.begin() + static_cast<ptrdiff_t>(place);
  std::rotate(moved, moved + 1, row_dimensions.end());
}

FloatMatrix TensorView::read(sim::GlobalMemory& memory) const {
  const std::byte* bytes = memory.locate(tensor->address, tensor->end() - tensor->address);
  FloatMatrix matrix(static_cast<int>(rows()), static_cast<int>(columns()));
  for (int row = 0; row < matrix.rows; ++row) {
    int64_t first = 0;
    int64_t rest = row;
    for (const int dimension : std::views::reverse(row_dimensions)) {
      first += rest % tensor->shape[dimension] * tensor->strides[dimension];
      rest /= tensor->shape[dimension];
    }
    for (int column = 0; column < matrix.columns; ++column)
      decode(bytes + (first + column * tensor->strides[column_dimension]) * element_bytes(tensor->dtype), tensor->dtype,
             std::span(&matrix.at(row, column), 1));
  }
  return matrix;
}

}  // namespace fmha::explaining
