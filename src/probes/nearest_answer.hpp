#pragma once

#include <string>

#include "probes/values.hpp"

namespace fmha {

/// What `got` is, given that it should have been `a` times `b`: "the product with B transposed (0% unexplained)".
std::string nearest_wrong_answer(const Values& got, const Values& a, const Values& b);

}  // namespace fmha
