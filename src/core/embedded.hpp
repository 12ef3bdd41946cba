#pragma once

#include <map>
#include <string>

namespace fmha {

/// Texts by relative path, which the build has put into the binary (see fmha_embed in scripts/cmake/targets.cmake).
using EmbeddedFiles = std::map<std::string, std::string, std::less<>>;

}  // namespace fmha
