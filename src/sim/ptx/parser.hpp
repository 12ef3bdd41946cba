#pragma once

#include <string_view>

#include "sim/ptx/syntax.hpp"

namespace fmha::sim::ptx {

/// Throws InputError, with the line, for text that is not PTX.
Module parse(std::string_view text);

}  // namespace fmha::sim::ptx
