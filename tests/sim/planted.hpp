#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/file.hpp"
#include "core/text.hpp"

/// The kernels under faults/, in which a define plants a mistake. See plant.cuh.
namespace fmha {

inline std::string path_of(const std::string& kernel) { return FMHA_SOURCE_DIR "/tests/sim/faults/" + kernel + ".cu"; }

/// The line of the statement that `role: fault` marks, beside it or above it; 0 if there is none.
inline int marked_line(const std::string& kernel, const std::string& role, const std::string& fault) {
  const std::vector<std::string> lines = split(read_file(path_of(kernel)), '\n');
  for (size_t i = 0; i < lines.size(); ++i) {
    const size_t mark = lines[i].find("// " + role + ": ");
    if (mark == std::string::npos || std::ranges::count(split(lines[i].substr(mark), ' '), fault) == 0) continue;
    while (trim(lines[i]).starts_with("//")) ++i;
    return static_cast<int>(i + 1);
  }
  return 0;
}

}  // namespace fmha
