#include "core/setting.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// Other spellings of values, as other tools and frameworks have them.
std::string usual_spelling(const std::string& word) {
  static const std::map<std::string, std::string> kSpellings{{"bfloat16", "bf16"},
                                                             {"torch.bfloat16", "bf16"},
                                                             {"float16", "fp16"},
                                                             {"torch.float16", "fp16"},
                                                             {"half", "fp16"},
                                                             {"f16", "fp16"},
                                                             {"e4m3", "fp8"},
                                                             {"fp8-e4m3", "fp8"},
                                                             {"float8-e4m3fn", "fp8"},
                                                             {"torch.float8-e4m3fn", "fp8"},
                                                             {"f32", "fp32"},
                                                             {"float32", "fp32"},
                                                             {"f64", "fp64"},
                                                             {"row-major", "row"},
                                                             {"causal-bottom-right", "causal"},
                                                             {"yes", "true"},
                                                             {"on", "true"},
                                                             {"1", "true"},
                                                             {"no", "false"},
                                                             {"off", "false"},
                                                             {"0", "false"}};
  const auto found = kSpellings.find(word);
  return found == kSpellings.end() ? word : found->second;
}

template <class Number>
bool parse_all(std::string_view text, Number& number) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), number);
  return failure == std::errc() && end == text.data() + text.size();
}

/// Removes a final k or m, and returns what it stands for.
double take_multiplier(std::string_view& word) {
  const std::string suffix = word.empty() ? "" : to_lower(word.substr(word.size() - 1));
  if (suffix != "k" && suffix != "m") return 1;
  word = trim(word.substr(0, word.size() - 1));
  return suffix == "k" ? 1 << 10 : 1 << 20;
}

}  // namespace

std::vector<std::string> Setting::words() const {
  std::vector<std::string> all;
  for (const std::string& text : texts)
    for (size_t start = 0, end = 0; end <= text.size(); ++end) {
      // "\," stays in its word: it is how a kernel's path holds a comma.
      if (end < text.size() && (text[end] != ',' || (end > 0 && text[end - 1] == '\\'))) continue;
      const std::string_view word = trim(std::string_view(text).substr(start, end - start));
      if (!word.empty()) all.emplace_back(word);
      start = end + 1;
    }
  if (all.empty()) fail("needs at least one value");
  return all;
}

const std::string& Setting::only() const {
  if (texts.empty() || trim(texts.front()).empty()) fail("needs a value");
  if (std::ranges::count(texts, texts.front()) != std::ssize(texts))
    fail(fmt::format("takes one value, but was given {}", join(texts, " and ")));
  return texts.front();
}

std::vector<int64_t> Setting::integers(int64_t min) const {
  std::vector<int64_t> all;
  for (const std::string& word : words()) {
    const std::vector<int64_t> range = parse_range(word, min);
    all.insert(all.end(), range.begin(), range.end());
    require_within_limit(all.size());
  }
  return all;
}

int64_t Setting::integer(int64_t min, int64_t max) const { return parse_integer(only(), min, max); }

double Setting::number(double min, double max) const {
  const double value = parse_number(only());
  if (value < min || value > max) fail(fmt::format("must be between {} and {}, not {}", min, max, only()));
  return value;
}

bool Setting::is_on() const { return parse_switch(only()); }

std::vector<int64_t> Setting::parse_range(std::string_view word, int64_t min) const {
  const std::vector<std::string> parts = split(word, ':');
  if (parts.size() > 3) fail(fmt::format("'{}' is not a range: write FIRST:LAST[:STEP or :xFACTOR]", word));
  const int64_t first = parse_integer(parts[0], min, kMaxSize);
  const int64_t last = parts.size() > 1 ? parse_integer(parts[1], min, kMaxSize) : first;
  if (last < first) fail(fmt::format("the range '{}' is empty: it must run upwards", word));

  const std::string step_text = parts.size() > 2 ? to_lower(trim(parts[2])) : "1";
  const bool multiplies = step_text.starts_with('x') || step_text.starts_with('*');
  const int64_t step = parse_integer(step_text.substr(multiplies), multiplies ? 2 : 1, kMaxSize);
  if (multiplies && first < 1) fail(fmt::format("the range '{}' multiplies, so it must start above 0", word));

  std::vector<int64_t> values;
  for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
    if (std::ssize(values) == kMaxResults)
      fail(fmt::format("the range '{}' has more values than the limit of {}: add a step", word, kMaxResults));
    values.push_back(value);
  }
  return values;
}

int64_t Setting::parse_integer(std::string_view word, int64_t min, int64_t max) const {
  word = trim(word);
  if (word.size() > 1 && word[0] == '0' && std::isdigit(static_cast<unsigned char>(word[1])) != 0)
    fail(fmt::format("'{}' has a leading zero: a comma separates values, so write 1024, not 1,024", word));
  const auto fail_range = [&](bool is_low) {
    fail(fmt::format("must be at {} {}, not {}", is_low ? "least" : "most", is_low ? min : max, word));
  };
  int64_t value = 0;
  if (!parse_all(word, value)) {
    std::string_view digits = word;
    const double multiplier = take_multiplier(digits);
    double number = 0;
    if (!parse_all(digits, number) || !std::isfinite(number) || std::fmod(number * multiplier, 1) != 0)
      fail(fmt::format("'{}' is not a whole number, such as 128 or 4k", word));
    if (std::abs(number * multiplier) >= 0x1p63) fail_range(number < 0);
    value = static_cast<int64_t>(number * multiplier);
  }
  if (value < min || value > max) fail_range(value < min);
  return value;
}

double Setting::parse_number(std::string_view word) const {
  double number = 0;
  if (!parse_all(trim(word), number) || !std::isfinite(number)) fail(fmt::format("'{}' is not a number", word));
  return number;
}

bool Setting::parse_switch(std::string_view word) const { return parse_choice(word, {"false", "true"}) == 1; }

size_t Setting::parse_choice(std::string_view word, const std::vector<std::string>& names) const {
  const std::string wanted = plain_name(to_lower(word));
  for (const std::string& spelling : {wanted, usual_spelling(wanted)})
    for (size_t i = 0; i < names.size(); ++i)
      if (plain_name(to_lower(names[i])) == spelling) return i;
  const std::optional<std::string> nearest = nearest_name(word, names);
  fail(fmt::format("'{}' is not one of {}{}", word, join(names, ", "),
                   nearest ? fmt::format("; did you mean '{}'?", *nearest) : ""));
}

void Setting::require_within_limit(size_t values) const {
  if (values > kMaxResults) fail(fmt::format("has more values than the limit of {}", kMaxResults));
}

void Setting::fail(std::string_view why) const { throw InputError("{}: {}", origin, why); }

std::string plain_name(std::string_view name) {
  std::string plain;
  bool after_lower_case = false;
  for (const char letter : trim(name)) {
    if (after_lower_case && std::isupper(static_cast<unsigned char>(letter)) != 0) plain += '-';
    after_lower_case = std::islower(static_cast<unsigned char>(letter)) != 0;
    plain += letter == '_' || letter == ' ' ? '-' : letter;
  }
  return to_lower(plain);
}

}  // namespace fmha
