#include "check/matrix.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

using Vector [[gnu::vector_size(kMatrixTile * sizeof(double)), gnu::may_alias]] = double;

/// Rows a power of two apart would all fall into the same few cache sets.
int64_t pitch_for(int64_t columns) {
  constexpr int64_t kPerCacheLine = 8;
  return columns <= kMatrixTile ? kMatrixTile : (ceil_div(columns, kPerCacheLine) | 1) * kPerCacheLine;
}

/// One tile of C, `kVectors` wide, summed in registers.
template <int kVectors>
[[gnu::always_inline]] inline void multiply_tile(const MatrixProduct& product, int64_t row, int64_t column) {
  Vector sums[kMatrixTile][kVectors] = {};
  const double* a = product.a + row * product.a_row_stride;
  const double* b = product.b + column;
  for (int64_t step = 0; step < product.depth; ++step, a += product.a_depth_stride, b += product.b_pitch) {
#pragma GCC unroll 4
    for (int i = 0; i < kMatrixTile; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j)
        sums[i][j] += a[i * product.a_row_stride] * reinterpret_cast<const Vector*>(b)[j];
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < kMatrixTile; ++i) {
    auto* c = reinterpret_cast<Vector*>(product.c + (row + i) * product.c_pitch + column);
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) c[j] += sums[i][j];
  }
}

FMHA_VECTORISED void multiply_tiles(const MatrixProduct product) {
  int64_t column = 0;
  for (; column + kMatrixTile < product.columns; column += 2 * kMatrixTile)
    for (int64_t row = 0; row < product.rows; row += kMatrixTile) multiply_tile<2>(product, row, column);
  if (column < product.columns)
    for (int64_t row = 0; row < product.rows; row += kMatrixTile) multiply_tile<1>(product, row, column);
}

FMHA_VECTORISED double sum_products(const double* a, const double* b, size_t count) {
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (size_t i = 0; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

FMHA_VECTORISED void add_products(double factor, const double* x, double* y, size_t count) {
#pragma omp simd
  for (size_t i = 0; i < count; ++i) y[i] += factor * x[i];
}

}  // namespace

Matrix::Matrix(int64_t rows, int64_t columns)
    : pitch_(pitch_for(columns)), buffer_(round_up(rows, kMatrixTile) * pitch_ * int64_t{sizeof(double)}) {
  std::ranges::fill(buffer_.as<double>(), 0);
}

void multiply_add(const MatrixProduct& product) { multiply_tiles(product); }

double dot(std::span<const double> a, const double* b) { return sum_products(a.data(), b, a.size()); }

void add_scaled(double factor, std::span<const double> x, double* y) { add_products(factor, x.data(), y, x.size()); }

}  // namespace fmha
