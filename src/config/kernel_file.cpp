#include "config/kernel_file.hpp"

#include <algorithm>
#include <cctype>

#include "core/text.hpp"

namespace fmha {
namespace {

constexpr std::string_view kEscapedComma = "\\,";

/// The NAME of NAME=PATH, or nothing.
std::string_view name_in(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != word.npos && is_kernel_name(word.substr(0, equals)) ? word.substr(0, equals) : "";
}

std::optional<KernelFile::Kind> kind_of(std::string_view path) {
  using enum KernelFile::Kind;
  const std::string lower = to_lower(path);
  if (lower.ends_with(".json") || lower.ends_with(".jsonc")) return kManifest;
  if (lower.ends_with(".py")) return kPython;
  const std::string_view unversioned = path.substr(0, path.find_last_not_of("0123456789.") + 1);
  return unversioned.ends_with(".so") ? std::optional(kLibrary) : std::nullopt;
}

}  // namespace

std::optional<KernelFile> KernelFile::parse(std::string_view word) {
  KernelFile file{.name = std::string(name_in(word))};
  if (!file.name.empty()) word.remove_prefix(file.name.size() + 1);
  if (const size_t colon = word.rfind(':'); colon != word.npos && kind_of(word.substr(0, colon)) == Kind::kPython) {
    file.function = word.substr(colon + 1);
    word = word.substr(0, colon);
  }
  const std::optional<Kind> kind = kind_of(word);
  if (!kind) return std::nullopt;
  file.kind = *kind;
  file.path = replace_all(word, kEscapedComma, ",");
  return file;
}

std::string KernelFile::text() const {
  const std::string spelled = (name_in(path).empty() ? "" : "./") + replace_all(path, ",", kEscapedComma);
  return (name.empty() ? "" : name + "=") + spelled + (function.empty() ? "" : ":" + function);
}

bool is_kernel_name(std::string_view name) {
  return !name.empty() && name.front() != '-' &&
         std::ranges::all_of(name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_'; });
}

}  // namespace fmha
