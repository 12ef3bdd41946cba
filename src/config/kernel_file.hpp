#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fmha {

/// A word of --kernel that names a user's file: [NAME=]PATH[:FUNCTION].
struct KernelFile {
  enum class Kind : uint8_t { kManifest, kLibrary, kPython };

  Kind kind = Kind::kManifest;
  std::string name;  ///< empty unless one was given
  std::string path;
  std::string function;  ///< of a Python file; empty unless one was given

  /// Empty for any other word. The path's ending decides.
  static std::optional<KernelFile> parse(std::string_view word);
  std::string text() const;
};

/// Whether a kernel may have this name, which becomes part of ids and file names.
bool is_kernel_name(std::string_view name);

}  // namespace fmha
