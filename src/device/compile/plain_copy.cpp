#include "device/compile/plain_copy.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "core/file.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kQuote = "%fmha-quote%";

}  // namespace

bool PlainCopy::is_needed(const SourceFiles& files) {
  return std::ranges::any_of(files, [](const auto& file) {
    return file.first.find('"') != std::string::npos || to_utf8(file.second) != file.second;
  });
}

PlainCopy::PlainCopy(const SourceFiles& files) {
  std::error_code failure;
  root_ = fs::temp_directory_path(failure) / "fmha-bench-XXXXXX";
  if (failure || mkdtemp(root_.data()) == nullptr)
    throw EnvironmentError(
        "cannot make a temporary folder for the kernel's sources: set TMPDIR to one that can be written");
  for (const auto& [path, contents] : files) {
    const fs::path copy = path_of(path);
    fs::create_directories(copy.parent_path(), failure);
    if (std::ofstream(copy, std::ios::binary) << to_utf8(contents) << std::flush) continue;
    const std::string why = last_system_error();
    fs::remove_all(root_, failure);
    throw EnvironmentError("cannot write a copy of {} under {}: {}", path, root_, why);
  }
}

PlainCopy::~PlainCopy() {
  std::error_code ignored;
  fs::remove_all(root_, ignored);
}

std::string PlainCopy::path_of(std::string_view original) const {
  return root_ + replace_all(fs::path(original).lexically_normal().string(), "\"", kQuote);
}

std::string PlainCopy::with_original_paths(std::string_view text, std::string_view quote) const {
  return replace_all(replace_all(text, root_, ""), kQuote, quote);
}

}  // namespace fmha
