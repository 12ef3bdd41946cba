#include "sim/ptx/names.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <string_view>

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

/// The CuTe DSL spells a kernel "kernel_cutlass_FUNCTION_ARGUMENTS_N". If its first argument is `self`, the class says
/// more than the function, which is mostly called "kernel".
std::string name_in_dsl(std::string_view name) {
  constexpr size_t kLongest = 48;
  size_t end = name.size();
  for (const char* argument : {"_object_at_", "_tensorptr", "_tensor0", "_ptr", "_Arraydtype", "_TensorMap",
                               "_CopyAtom", "_TiledCopy", "_TiledMMA", "_Tiled_MMA", "_Tiled_Copy", "_Copy_Atom"})
    end = std::min(end, name.find(argument, 1));
  const size_t capital = name.find_first_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  const size_t start = name.substr(end).starts_with("_object_at_") && capital < end ? capital : 0;
  return std::string(name.substr(start, std::min(end - start, kLongest)));
}

}  // namespace

std::string source_name(const std::string& symbol) {
  constexpr std::string_view kDslPrefix = "kernel_cutlass_";
  // A kernel's `set_name_prefix` puts more before that.
  if (const size_t at = symbol.find(kDslPrefix);
      at != std::string::npos && !symbol.starts_with("_Z") && !symbol.ends_with(kDslPrefix))
    return name_in_dsl(std::string_view(symbol).substr(at + kDslPrefix.size()));
  if (symbol.starts_with("__dynamic_shmem__")) return "smem";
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
