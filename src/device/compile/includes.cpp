#include "device/compile/includes.hpp"

#include <algorithm>
#include <filesystem>

#include "core/file.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

/// `text` after any white space and /* comments */ at its start.
std::string_view after_blanks(std::string_view text) {
  for (;;) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\f\v"), text.size()));
    const size_t end = text.starts_with("/*") ? text.find("*/", 2) : std::string_view::npos;
    if (end == std::string_view::npos) return text;
    text.remove_prefix(end + 2);
  }
}

/// The rest of the line after each "#include", wherever that stands: one too many does no harm.
std::vector<std::string> operands_of_includes(const std::string& bytes) {
  constexpr std::string_view kDirective = "include";
  const std::string text = replace_all(replace_all(to_utf8(bytes), "\\\r\n", ""), "\\\n", "");
  std::vector<std::string> operands;
  for (size_t hash = text.find('#'); hash != std::string::npos; hash = text.find('#', hash + 1)) {
    const std::string_view directive = after_blanks(std::string_view(text).substr(hash + 1));
    if (!directive.starts_with(kDirective)) continue;
    const std::string_view operand = after_blanks(directive.substr(kDirective.size()));
    operands.emplace_back(operand.substr(0, operand.find('\n')));
  }
  return operands;
}

class Scanner {
 public:
  Scanner(const fs::path& source, const SourceFiles& built_in)
      : root_(source.is_absolute() ? source.parent_path() : ""), built_in_(built_in) {}

  /// `folder` is that of the file which holds `text`, if it is on the disk.
  void scan(const std::string& text, const fs::path& folder) {
    if (text.find("__has_include") != std::string::npos) found.are_all_known = false;
    for (const std::string& operand : operands_of_includes(text)) {
      if (operand.starts_with('"') || operand.starts_with('<')) {
        follow(operand.substr(1, operand.find_first_of("\">", 1) - 1), folder);
        continue;
      }
      found.are_all_known = false;
      for (const auto& [name, contents] : built_in_) follow(name, folder);
    }
  }

  Includes found;

 private:
  void follow(const std::string& name, const fs::path& folder) {
    const bool is_beside = follow_on_disk(folder, name);
    if (follow_on_disk(root_, name) || is_beside) return;
    const auto file = built_in_.find(name);
    if (file != built_in_.end() && found.built_in.insert(*file).second) scan(file->second, {});
  }

  bool follow_on_disk(const fs::path& folder, const std::string& name) {
    std::error_code failure;
    const fs::path path = folder / name;
    if (folder.empty() || !fs::is_regular_file(path, failure)) return false;
    if (const std::string key = path.lexically_normal(); !found.on_disk.contains(key))
      scan(found.on_disk[key] = read_file(path), path.parent_path());
    return true;
  }

  fs::path root_;
  const SourceFiles& built_in_;
};

}  // namespace

Includes includes_of(const std::string& path, const std::string& text, const SourceFiles& built_in) {
  Scanner scanner(path, built_in);
  scanner.scan(text, {});
  return std::move(scanner.found);
}

}  // namespace fmha
