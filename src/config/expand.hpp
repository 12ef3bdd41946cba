#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The cross product of one set of axes: each problem is to run on each kernel with each tuning.
struct Product {
  std::vector<Problem> problems;
  Setting kernels;  ///< names and globs, which only the list of kernels can resolve
  std::vector<Tuning> tunings;
};

/// `loaded` is the problem of a tensor file, which fixes the shapes and the dtype. Throws InputError for a bad value,
/// an impossible problem, or more than kMaxResults in all.
std::vector<Product> expand(const std::vector<Settings>& sources, const std::optional<Problem>& loaded = std::nullopt);

}  // namespace fmha
