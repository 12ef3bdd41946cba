#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "core/enum_names.hpp"

namespace fmha {

/// The most results that one sweep may have.
inline constexpr int64_t kMaxResults = 100'000;
inline constexpr int64_t kMaxSize = std::numeric_limits<int32_t>::max();

/// What a user wrote for one flag or key. Each reader throws InputError, naming the origin.
struct Setting {
  std::string origin;              ///< "--hd", or "sweep.json: cases[2].hd"
  std::vector<std::string> texts;  ///< one for each use of the flag, or each item of the list

  /// The texts, split at commas.
  std::vector<std::string> words() const;
  /// The text of a setting that takes one value.
  const std::string& only() const;

  /// Whole numbers and ranges of them: "64", "4k", "1:4", "128:512:128", "1k:64k:x2".
  std::vector<int64_t> integers(int64_t min = 1) const;
  int64_t integer(int64_t min, int64_t max = kMaxSize) const;
  double number(double min, double max) const;
  bool is_on() const;

  std::vector<int64_t> parse_range(std::string_view word, int64_t min) const;
  int64_t parse_integer(std::string_view word, int64_t min, int64_t max) const;
  double parse_number(std::string_view word) const;
  bool parse_switch(std::string_view word) const;
  /// The place in `names` of a word, whatever its case, and by any of its usual spellings.
  size_t parse_choice(std::string_view word, const std::vector<std::string>& names) const;

  template <class Enum>
  Enum parse_enum(std::string_view word) const {
    return static_cast<Enum>(parse_choice(word, enum_names<Enum>()));
  }

  /// Fails if the setting stands for more values than a sweep may have.
  void require_within_limit(size_t values) const;
  [[noreturn]] void fail(std::string_view why) const;
};

/// A name in lower case with hyphens: "KV_Heads" and "kvHeads" give "kv-heads".
std::string plain_name(std::string_view name);

}  // namespace fmha
