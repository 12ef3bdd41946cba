#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "core/unicode.hpp"

namespace fmha {
namespace {

/// Insertions, deletions, substitutions and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

/// Not a control character, nor one of the two that XML forbids.
bool is_printable(char32_t code) {
  return code >= ' ' && (code < 0x7f || code >= 0xa0) && code != 0xfffe && code != 0xffff;
}

std::string without_runner_commands(std::string line) {
  const auto is_graphic = [](char letter) { return letter > ' ' && letter <= '~'; };  // runners skip Unicode spaces too
  const auto start = static_cast<size_t>(std::ranges::find_if(line, is_graphic) - line.begin());
  if (line.compare(start, 2, "::") == 0) line.insert(start + 1, " ");
  for (const std::string_view tag : {"[", "vso[", "teamcity["})
    line = replace_all(line, fmt::format("##{}", tag), fmt::format("## {}", tag));
  return line;
}

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n\f\v";
  const size_t first = text.find_first_not_of(kSpaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kSpaces) - first + 1);
}

std::string to_lower(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts(1);
  for (const char letter : text) {
    if (letter == separator)
      parts.emplace_back();
    else
      parts.back() += letter;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string joined;
  for (size_t i = 0; i < parts.size(); ++i) joined.append(i == 0 ? "" : separator).append(parts[i]);
  return joined;
}

std::string comma_list(const std::vector<int64_t>& numbers) {
  std::string list;
  for (const int64_t number : numbers) list += (list.empty() ? "" : ",") + std::to_string(number);
  return list;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string replaced;
  for (size_t at = text.find(from); !from.empty() && at != std::string_view::npos; at = text.find(from)) {
    replaced.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return replaced.append(text);
}

std::optional<std::string> nearest_name(std::string_view word, const std::vector<std::string>& names) {
  const std::string lower = to_lower(word);
  size_t best_distance = lower.size() / 3 + 2;
  std::optional<std::string> best;
  for (const std::string& name : names) {
    if (lower.size() > 2 * name.size() + 2) continue;
    if (const size_t distance = edit_distance(lower, to_lower(name)); distance < best_distance) {
      best_distance = distance;
      best = name;
    }
  }
  return best;
}

std::string suggest(std::string_view word, const std::vector<std::string>& names) {
  if (const auto nearest = nearest_name(word, names)) return fmt::format("did you mean '{}'?", *nearest);
  return "expected one of: " + join(names, ", ");
}

std::string shell_quote(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("_-+=:,./@%").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  return fmt::format("'{}'", replace_all(word, "'", "'\\''"));
}

std::string printable(std::string_view text) {
  std::string clean;
  while (!text.empty()) {
    const std::optional<Character> next = first_character(text);
    const bool is_kept = next && is_printable(next->code);
    if (is_kept)
      clean += text.substr(0, next->bytes);
    else
      clean += trim(text.substr(0, 1)).empty() ? ' ' : '?';
    text.remove_prefix(is_kept ? next->bytes : 1);
  }
  return clean;
}

std::string printable_lines(std::string_view text) {
  std::vector<std::string> lines = split(replace_all(text, "\r\n", "\n"), '\n');
  for (std::string& line : lines) {
    std::vector<std::string> columns = split(line, '\t');
    for (std::string& column : columns) column = printable(column);
    line = without_runner_commands(join(columns, "\t"));
  }
  return join(lines, "\n");
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  for (const char* unit : {"KiB", "MiB", "GiB", "TiB"}) {
    bytes /= 1024;
    if (bytes < 1024) return fmt::format("{:.1f} {}", bytes, unit);
  }
  return fmt::format("{:.3g} PiB", bytes / 1024);
}

}  // namespace fmha
