#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.hpp"

namespace fmha {

/// Empty if the words asked for help or the version, which is then printed. Throws InputError.
std::optional<Arguments> parse_arguments(const Command& command, std::vector<std::string> words);

}  // namespace fmha
