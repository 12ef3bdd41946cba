#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/setting.hpp"

namespace fmha {

/// A value in a hand-written JSON file, which knows its place there.
struct JsonNode {
  enum class Kind : uint8_t { kNull, kScalar, kList, kObject };

  Kind kind = Kind::kNull;
  std::string origin;              ///< "sweep.json: cases[2].hd"
  std::string key;                 ///< its name in the object that holds it
  std::string text;                ///< of a scalar: 128 and "128" read alike
  std::vector<JsonNode> children;  ///< a list's items, or an object's members

  /// These throw InputError for another kind of value.
  const std::string& scalar() const;
  const std::vector<JsonNode>& items() const;
  const std::vector<JsonNode>& members() const;
  /// A scalar or a list of them, in which null stands for "auto".
  Setting setting() const;
  int64_t integer(int64_t min, int64_t max = kMaxSize) const { return setting().parse_integer(scalar(), min, max); }

  /// Null if the object has no such member.
  const JsonNode* find(std::string_view name) const;
  const JsonNode& at(std::string_view name) const;
  /// Throws InputError, with the nearest name, if the object has any other member.
  void allow_only(const std::vector<std::string>& names) const;

  [[noreturn]] void fail(std::string_view why) const;
};

inline constexpr int64_t kMaxConfigBytes = int64_t{4} << 20;

/// Takes JSON as people write it (see plain_json). Drops the members that only annotate: "$schema", "description",
/// "comment", and those whose names start with "_comment" or "//".
JsonNode parse_json(std::string_view bytes, const std::string& source);

}  // namespace fmha
