#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/explain/lines.hpp"
#include "core/dtype.hpp"

namespace fmha::sim {
class GlobalMemory;
}  // namespace fmha::sim

namespace fmha::explaining {

/// A tensor on the device that a script has in a variable.
struct ScriptTensor {
  std::string name;
  uint64_t address = 0;
  DType dtype = DType::kBf16;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< in elements, and none negative

  int64_t elements() const;
  uint64_t end() const;
};

/// A tensor as a matrix: one dimension is its columns, and the others count its rows.
struct TensorView {
  const ScriptTensor* tensor = nullptr;
  int column_dimension = 0;
  std::vector<int> row_dimensions;  ///< the outermost first

  /// The columns are the dimension that is contiguous.
  static TensorView of(const ScriptTensor& tensor);
  /// The views of a tensor whose rows go with the model's, one for one. Those with contiguous columns come first.
  static std::vector<TensorView> like(const TensorView& model, const ScriptTensor& tensor);

  std::vector<int64_t> row_shape() const;
  int64_t rows() const { return tensor->elements() / columns(); }
  int64_t columns() const { return tensor->shape[column_dimension]; }
  /// Makes this place of `row_dimensions` the innermost.
  void move_inward(size_t place);

  FloatMatrix read(sim::GlobalMemory& memory) const;
};

}  // namespace fmha::explaining
