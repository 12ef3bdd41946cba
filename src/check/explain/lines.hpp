#pragma once

#include <cmath>
#include <cstddef>

#include "sim/machine/mma_values.hpp"

namespace fmha::explaining {

using sim::FloatMatrix;

/// How far a value of some type may lie from the number that was rounded or cut to give it.
struct Spacing {
  float relative = 0;
  float absolute = 0;

  double at(double value) const { return relative * std::abs(value) + absolute; }
};

/// A matrix seen as a list of lines, which are its rows or its columns. The matcher works on these, and so need not
/// care whether a kernel computes S or its transpose.
struct Lines {
  const float* data = nullptr;
  int count = 0;
  int length = 0;
  ptrdiff_t line_stride = 0;
  ptrdiff_t stride = 0;
  Spacing spacing;

  static Lines rows_of(const FloatMatrix& matrix, Spacing spacing = {}) {
    return {matrix.values.data(), matrix.rows, matrix.columns, matrix.columns, 1, spacing};
  }

  float at(int line, int place) const { return data[line * line_stride + place * stride]; }

  Lines transposed() const { return {data, length, count, stride, line_stride, spacing}; }
  Lines some(int first, int lines) const {
    return {data + first * line_stride, lines, length, line_stride, stride, spacing};
  }
  /// Of each line, so many places from `first` on.
  Lines part(int first, int places, int step = 1) const {
    return {data + first * stride, count, places, line_stride, stride * step, spacing};
  }

  template <class Test>
  bool all(Test test) const {
    for (int line = 0; line < count; ++line)
      for (int place = 0; place < length; ++place)
        if (!test(at(line, place))) return false;
    return true;
  }
  bool is_zero() const {
    return all([](float value) { return value == 0; });
  }
  bool is_finite() const {
    return all([](float value) { return std::isfinite(value); });
  }
};

}  // namespace fmha::explaining
