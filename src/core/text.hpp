#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fmha {

/// Without the ASCII white space at either end.
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);
/// Keeps empty parts: "a,,b" has three.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// Such as "3,0,12".
std::string comma_list(const std::vector<int64_t>& numbers);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

/// The name that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest_name(std::string_view word, const std::vector<std::string>& names);
/// The end of a message about an unknown word: "did you mean 'x'?", or else "expected one of: a, b".
std::string suggest(std::string_view word, const std::vector<std::string>& names);

/// One word of a POSIX shell command, quoted only if it must be.
std::string shell_quote(std::string_view word);
/// One line of valid UTF-8 with no control characters, so that a user's text cannot drive a terminal or break XML.
std::string printable(std::string_view text);
/// The same for text of many lines that goes to a terminal or a log. Line ends and tabs stay, and what a CI runner
/// would obey, such as "::error::" or "##[group]", gets a space.
std::string printable_lines(std::string_view text);
/// Such as "512 B" or "1.5 GiB".
std::string format_bytes(double bytes);

}  // namespace fmha
