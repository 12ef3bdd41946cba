#pragma once

#include <string>
#include <string_view>

namespace fmha {

inline constexpr size_t kMaxJsonDepth = 32;

/// JSON as editors and people write it (a byte-order mark, UTF-16, comments, trailing commas) as plain UTF-8 JSON,
/// each character on its own line and column. Throws InputError, naming `source`, for a key that an object holds twice
/// and for nesting past kMaxJsonDepth. All other faults are left for the parser.
std::string plain_json(std::string_view bytes, std::string_view source);

/// A parser's exception, less the library's own error code.
std::string parser_complaint(std::string_view what);

}  // namespace fmha
