#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace fmha {

/// A small dense matrix, as the probes give and get them.
class Values {
 public:
  using Formula = std::function<double(int row, int column)>;

  Values() = default;
  Values(int rows, int columns, const Formula& formula);

  int rows() const { return rows_; }
  int columns() const { return columns_; }
  float operator()(int row, int column) const { return elements_[row * columns_ + column]; }
  std::vector<float>& elements() { return elements_; }
  const std::vector<float>& elements() const { return elements_; }

  Values transposed() const;
  Values rounded_to_bf16() const;
  /// Summed in fp64, and rounded once.
  Values operator*(const Values& right) const;

 private:
  int rows_ = 0;
  int columns_ = 0;
  std::vector<float> elements_;
};

/// Of two matrices of one shape, element by element.
double dot(const Values& a, const Values& b);

}  // namespace fmha
