#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

namespace fmha {

// In both forms, bytes that are not UTF-8 become U+FFFD.

std::string compact_json(const nlohmann::ordered_json& json);

/// A whole file, with a member on each line. A list of plain values, such as a time's samples, stays on one.
std::string indented_json(const nlohmann::ordered_json& json);

/// The same for a file that people edit, in which whatever is short enough stays on one line.
std::string editable_json(const nlohmann::ordered_json& json);

}  // namespace fmha
