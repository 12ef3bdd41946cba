#include "problem/operation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace fmha {

const TensorKind& Operation::tensor(std::string_view name) const {
  const auto found = std::ranges::find(tensors, name, &TensorKind::name);
  if (found == tensors.end()) throw std::logic_error(fmt::format("there is no tensor '{}'", name));
  return *found;
}

std::vector<TensorSpec> tensors_of(const Problem& problem) {
  std::vector<TensorSpec> specs;
  for (const TensorKind& kind : operation_of(problem).tensors)
    if (kind.is_in == nullptr || kind.is_in(problem)) specs.push_back(kind.spec(problem));
  return specs;
}

}  // namespace fmha
