#pragma once

#include <string>

#include "device/compile/compiler.hpp"

namespace fmha {

/// What a source includes, directly or not, except the toolkit's headers. Conditions are taken to hold.
/// This is a forecast, which `compile` holds against what the compiler says it read.
struct Includes {
  SourceFiles built_in;       ///< the compiler is shown no others, so that a cache key covers all that it saw
  SourceFiles on_disk;        ///< by absolute path
  bool are_all_known = true;  ///< false where a macro names a file, or the source asks whether one exists
};

/// A user's source has an absolute path. A file in its folder takes the place of a built-in one of the same name.
Includes includes_of(const std::string& path, const std::string& text, const SourceFiles& built_in);

}  // namespace fmha
