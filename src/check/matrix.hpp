#pragma once

#include <cstdint>
#include <span>

#include "core/host_buffer.hpp"

namespace fmha {

/// `multiply_add` works on whole tiles, so a matrix is padded to a multiple of this in both directions.
inline constexpr int64_t kMatrixTile = 4;

/// Doubles in rows that start zeroed.
class Matrix {
 public:
  Matrix(int64_t rows, int64_t columns);

  double* operator[](int64_t row) { return buffer_.as<double>().data() + row * pitch_; }
  const double* operator[](int64_t row) const { return buffer_.as<double>().data() + row * pitch_; }
  int64_t pitch() const { return pitch_; }

 private:
  int64_t pitch_;
  HostBuffer buffer_;
};

/// C[rows][columns] += A[rows][depth] B[depth][columns]. A may have any strides, so a transpose is free.
struct MatrixProduct {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const double* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const double* b;
  int64_t b_pitch;
  double* c;
  int64_t c_pitch;
};

void multiply_add(const MatrixProduct& product);

double dot(std::span<const double> a, const double* b);
/// y += factor x
void add_scaled(double factor, std::span<const double> x, double* y);

}  // namespace fmha
