#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fmha {

/// For an enum that counts from zero, and whose `name_of` gives "" past its last value.
template <class Enum>
std::vector<std::string> enum_names() {
  std::vector<std::string> names;
  while (!name_of(static_cast<Enum>(names.size())).empty())
    names.emplace_back(name_of(static_cast<Enum>(names.size())));
  return names;
}

template <class Enum>
std::optional<Enum> enum_named(std::string_view name) {
  for (int value = 0; !name_of(static_cast<Enum>(value)).empty(); ++value)
    if (name_of(static_cast<Enum>(value)) == name) return static_cast<Enum>(value);
  return std::nullopt;
}

}  // namespace fmha
