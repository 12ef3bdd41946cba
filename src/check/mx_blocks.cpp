#include "check/mx_blocks.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "check/packing.hpp"
#include "core/number_format.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

constexpr int64_t kMxRowsPerChunk = 1 << 9;

/// The elements that one row of scales serves: one row of Q or K, or up to 32 rows of V.
class ScaledRows {
 public:
  ScaledRows(const MxTensor& tensor, int64_t scale_row) : tensor_(tensor), is_v_(tensor.letter == 'v') {
    const std::vector<int64_t>& shape = tensor.scales.shape();
    const int64_t token = scale_row / shape[2] % shape[1] * (is_v_ ? kMxBlock : 1);
    first_ = tensor.codes.row_index(scale_row / shape[2] / shape[1], token, scale_row % shape[2]);
    count_ = is_v_ ? std::min(kMxBlock, tensor.codes.shape()[1] - token) : 1;
  }

  /// Calls `visit(row, column, value, index of its scale)` for each element of `from`.
  template <class Visit>
  void for_each(const Tensor& from, const Visit& visit) const {
    std::vector<float> values(from.columns());
    for (int64_t i = 0; i < count_; ++i) {
      const int64_t row = first_ + i * tensor_.codes.shape()[2];
      from.read_row(row, values.data());
      for (int64_t column = 0; column < std::ssize(values); ++column)
        visit(row, column, values[column], is_v_ ? column : column / kMxBlock);
    }
  }

 private:
  const MxTensor& tensor_;
  bool is_v_;
  int64_t first_;
  int64_t count_;
};

std::vector<float> scales_in_row(const MxTensor& tensor, int64_t scale_row) {
  std::vector<float> scales(tensor.scales.columns());
  std::ranges::transform(tensor.scales.row_bytes(scale_row), scales.begin(),
                         [](std::byte bits) { return decode_e8m0(std::to_integer<uint32_t>(bits)); });
  return scales;
}

void quantise_rows(MxScaling scaling, Random random, const Tensor& values, int64_t scale_row, MxTensor& tensor) {
  constexpr uint32_t kOne = 127;
  const ScaledRows rows(tensor, scale_row);
  std::vector<float> largest(tensor.scales.columns());
  rows.for_each(values,
                [&](int64_t, int64_t, float value, int64_t i) { largest[i] = std::max(largest[i], std::abs(value)); });
  for (size_t i = 0; i < largest.size(); ++i) {
    const int64_t doublings = scaling == MxScaling::kCoarsest ? kScaleChoices - 1 : random.below(kScaleChoices);
    const bool is_one = scaling == MxScaling::kTimed && tensor.letter == 'q';
    tensor.scales.row(scale_row).bytes()[i] =
        static_cast<std::byte>(is_one ? kOne : smallest_e8m0(largest[i]) + doublings);
  }
  const std::vector<float> scales = scales_in_row(tensor, scale_row);
  rows.for_each(values, [&](int64_t row, int64_t column, float value, int64_t i) {
    tensor.codes.row(row).bytes()[column] = static_cast<std::byte>(encode(value / scales[i], DType::kFp8));
  });
}

}  // namespace

void quantise_mx(MxScaling scaling, const Random& random, Inputs& inputs) {
  for (MxTensor& tensor : inputs.mx) {
    Tensor& values = inputs.values_of(tensor.letter);
    parallel_chunks(tensor.scales.rows(), kMxRowsPerChunk, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        quantise_rows(scaling, random.fork(tensor.letter).fork(row), values, row, tensor);
    });
    dequantise_mx(tensor, values);
  }
}

void dequantise_mx(const MxTensor& tensor, Tensor& values) {
  parallel_chunks(tensor.scales.rows(), kMxRowsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t scale_row = begin; scale_row < end; ++scale_row) {
      const std::vector<float> scales = scales_in_row(tensor, scale_row);
      ScaledRows(tensor, scale_row).for_each(tensor.codes, [&](int64_t row, int64_t column, float code, int64_t i) {
        values.row(row).set(column, code * scales[i]);
      });
    }
  });
}

float mx_scale_at(const MxTensor& tensor, int64_t batch, int64_t token, int64_t head, int64_t column) {
  const bool is_v = tensor.letter == 'v';
  const int64_t row = tensor.scales.row_index(batch, is_v ? token / kMxBlock : token, head);
  return decode_e8m0(std::to_integer<uint32_t>(tensor.scales.row_bytes(row)[is_v ? column : column / kMxBlock]));
}

}  // namespace fmha
