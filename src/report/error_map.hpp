#pragma once

#include <string>
#include <vector>

#include "core/verdict.hpp"

namespace fmha {

/// A heading, a line of characters for each row of cells, and a legend. Empty if O has no wrong element.
std::vector<std::string> error_map_lines(const ErrorMap& map);

/// The same as a heat map: a self-contained <figure>.
std::string error_map_html(const ErrorMap& map);

}  // namespace fmha
