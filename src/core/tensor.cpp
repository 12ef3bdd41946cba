#include "core/tensor.hpp"

#include <bit>
#include <cstring>
#include <functional>
#include <numeric>
#include <utility>

#include "core/number_format.hpp"

namespace fmha {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of its encoding");

void TensorRow::set(int64_t column, double value) const {
  const uint32_t bits = encode(static_cast<float>(value), dtype_);
  std::memcpy(&bytes_[column * element_bytes(dtype_)], &bits, element_bytes(dtype_));
}

Tensor::Tensor(DType dtype, std::vector<int64_t> shape)
    : dtype_(dtype),
      shape_(std::move(shape)),
      rows_(std::accumulate(shape_.begin(), shape_.end() - 1, int64_t{1}, std::multiplies{})),
      buffer_(rows_ * row_bytes()) {}

float Tensor::at(int64_t row, int64_t column) const {
  uint32_t bits = 0;
  std::memcpy(&bits, &row_bytes(row)[column * element_bytes(dtype_)], element_bytes(dtype_));
  return decode(bits, dtype_);
}

void Tensor::read_row(int64_t index, float* to) const {
  decode(row_bytes(index).data(), dtype_, std::span(to, columns()));
}

void Tensor::read_row(int64_t index, double* to) const {
  decode(row_bytes(index).data(), dtype_, std::span(to, columns()));
}

}  // namespace fmha
