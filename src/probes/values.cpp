#include "probes/values.hpp"

#include <numeric>

#include "core/number_format.hpp"

namespace fmha {

Values::Values(int rows, int columns, const Formula& formula) : rows_(rows), columns_(columns) {
  for (int row = 0; row < rows; ++row)
    for (int column = 0; column < columns; ++column) elements_.push_back(static_cast<float>(formula(row, column)));
}

Values Values::transposed() const {
  return {columns_, rows_, [&](int i, int j) { return (*this)(j, i); }};
}

Values Values::rounded_to_bf16() const {
  return {rows_, columns_, [&](int i, int j) { return round_to((*this)(i, j), DType::kBf16); }};
}

Values Values::operator*(const Values& right) const {
  return {rows_, right.columns_, [&](int row, int column) {
            double sum = 0;
            for (int k = 0; k < columns_; ++k) sum += double{(*this)(row, k)} * right(k, column);
            return sum;
          }};
}

double dot(const Values& a, const Values& b) {
  return std::inner_product(a.elements().begin(), a.elements().end(), b.elements().begin(), 0.0, std::plus(),
                            std::multiplies<double>());
}

}  // namespace fmha
