#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/dtype.hpp"
#include "core/host_buffer.hpp"

namespace fmha {

/// The elements along a tensor's last dimension.
class TensorRow {
 public:
  TensorRow(std::span<std::byte> bytes, DType dtype) : bytes_(bytes), dtype_(dtype) {}

  std::span<std::byte> bytes() const { return bytes_; }
  /// Rounds to the nearest.
  void set(int64_t column, double value) const;

 private:
  std::span<std::byte> bytes_;
  DType dtype_;
};

/// A dense tensor on the host. Its contents start undefined.
class Tensor {
 public:
  Tensor(DType dtype, std::vector<int64_t> shape);

  DType dtype() const { return dtype_; }
  const std::vector<int64_t>& shape() const { return shape_; }
  int64_t columns() const { return shape_.back(); }
  int64_t rows() const { return rows_; }
  std::span<std::byte> bytes() { return buffer_.as(); }
  std::span<const std::byte> bytes() const { return buffer_.as(); }

  /// For a tensor of shape [batch, tokens, heads, columns].
  int64_t row_index(int64_t batch, int64_t token, int64_t head) const {
    return (batch * shape_[1] + token) * shape_[2] + head;
  }
  TensorRow row(int64_t index) { return {bytes().subspan(index * row_bytes(), row_bytes()), dtype_}; }
  std::span<const std::byte> row_bytes(int64_t index) const {
    return bytes().subspan(index * row_bytes(), row_bytes());
  }

  float at(int64_t row, int64_t column) const;
  /// Widens a row into `to`, which has room for it.
  void read_row(int64_t index, float* to) const;
  void read_row(int64_t index, double* to) const;

 private:
  int64_t row_bytes() const { return columns() * element_bytes(dtype_); }

  DType dtype_;
  std::vector<int64_t> shape_;
  int64_t rows_;
  HostBuffer buffer_;
};

}  // namespace fmha
