#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace fmha {

/// A text file's bytes as UTF-8 with no byte-order mark. The file may be UTF-8, UTF-16 or UTF-32, with a mark or
/// without.
std::string to_utf8(std::string_view bytes);

struct Character {
  char32_t code;
  size_t bytes;
};

/// What `text` starts with, unless that is malformed UTF-8.
std::optional<Character> first_character(std::string_view text);

}  // namespace fmha
