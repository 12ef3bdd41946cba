#include "sim/ptx/names.hpp"

#include <cxxabi.h>

#include <charconv>
#include <cstdlib>
#include <memory>

namespace fmha::sim::ptx {
namespace {

/// For the very long symbols of templates, which the library refuses: the last of the counted names that open them.
std::string name_before_arguments(const std::string& symbol) {
  std::string name = symbol;
  for (size_t at = symbol.starts_with("_ZN") ? 3 : 2; at < symbol.size();) {
    size_t length = 0;
    at = std::from_chars(symbol.data() + at, symbol.data() + symbol.size(), length).ptr - symbol.data();
    if (length == 0) break;
    name = symbol.substr(at, length);
    at += name.size();
  }
  return name;
}

}  // namespace

std::string source_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> text(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  if (text == nullptr) return name_before_arguments(symbol);

  std::string name;
  int depth = 0;
  for (const char c : std::string_view(text.get())) {
    if (c == '<' || c == '(') ++depth;
    if (depth == 0) name += c;
    if (c == '>' || c == ')') --depth;
  }
  return name.substr(name.find_last_of(": ") + 1);
}

}  // namespace fmha::sim::ptx
