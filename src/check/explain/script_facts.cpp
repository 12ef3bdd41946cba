#include "check/explain/script_facts.hpp"

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha::explaining {

TensorNames parse_tensor_names(std::string_view text) {
  TensorNames names;
  for (const std::string& item : split(text, ',')) {
    const std::vector<std::string> sides = split(item, '=');
    const std::string role = to_lower(trim(sides[0]));
    if (sides.size() != 2 || trim(sides[1]).empty() || (role != "q" && role != "k" && role != "v" && role != "o"))
      throw InputError("'{}' is not q, k, v or o and a variable's name, as in q=query,k=key,v=value", printable(item));
    if (!names.emplace(role, trim(sides[1])).second) throw InputError("{} is named twice", role);
  }
  return names;
}

std::string text_of(const TensorNames& names) {
  std::vector<std::string> items;
  for (const char* role : {"q", "k", "v", "o"})
    if (names.contains(role)) items.push_back(fmt::format("{}={}", role, names.at(role)));
  return join(items, ",");
}

}  // namespace fmha::explaining
