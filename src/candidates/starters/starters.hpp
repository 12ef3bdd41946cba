#pragma once

#include <span>
#include <string_view>

#include "core/embedded.hpp"

namespace fmha {

/// A kernel that `fmha-bench new` writes.
struct Starter {
  std::string_view name;      ///< and the folder of templates/ that holds it
  std::string_view commands;  ///< that run it, from its folder
};

/// The default first.
std::span<const Starter> starters();

/// With the header or the Python modules that it needs outside fmha-bench.
EmbeddedFiles files_of(const Starter& starter);

}  // namespace fmha
