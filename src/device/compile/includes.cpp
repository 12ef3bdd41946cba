#include "device/compile/includes.hpp"

#include <filesystem>
#include <optional>

#include "core/file.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

/// What follows "#include", if this is such a line.
std::optional<std::string_view> operand_of_include(std::string_view line) {
  constexpr std::string_view kDirective = "include";
  const size_t hash = line.find('#');
  const std::string_view rest = hash == std::string_view::npos ? "" : trim(line.substr(hash + 1));
  return rest.starts_with(kDirective) ? std::optional(trim(rest.substr(kDirective.size()))) : std::nullopt;
}

class Scanner {
 public:
  Scanner(const fs::path& source, const SourceFiles& built_in)
      : root_(source.is_absolute() ? source.parent_path() : ""), built_in_(built_in) {}

  /// `folder` is that of the file which holds `text`, if it is on the disk.
  void scan(const std::string& text, const fs::path& folder) {
    if (text.find("__has_include") != std::string::npos) found.are_all_known = false;
    for (const std::string& line : split(text, '\n')) {
      const std::optional<std::string_view> operand = operand_of_include(line);
      if (!operand) continue;
      if (operand->starts_with('"') || operand->starts_with('<')) {
        follow(std::string(operand->substr(1, operand->find_first_of("\">", 1) - 1)), folder);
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
    const fs::path path = folder.empty() ? fs::path() : fs::canonical(folder / name, failure);
    if (!fs::is_regular_file(path, failure)) return false;
    if (!found.on_disk.contains(path.string()))
      scan(found.on_disk[path] = read_file(path), (folder / name).parent_path());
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
