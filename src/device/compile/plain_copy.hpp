#pragma once

#include <string>
#include <string_view>

#include "device/compile/compiler.hpp"

namespace fmha {

/// A temporary copy of a user's files, for those that NVRTC cannot take where they lie. It reads no byte-order mark,
/// and ptxas fails on a `"` in a path.
class PlainCopy {
 public:
  /// `files` are by absolute path.
  static bool is_needed(const SourceFiles& files);

  /// Throws EnvironmentError if the copy cannot be written.
  explicit PlainCopy(const SourceFiles& files);
  PlainCopy(const PlainCopy&) = delete;
  PlainCopy& operator=(const PlainCopy&) = delete;
  ~PlainCopy();

  std::string path_of(std::string_view original) const;
  /// `text` with the paths of the originals in place of the copies', and with `quote` for each `"` in them.
  std::string with_original_paths(std::string_view text, std::string_view quote = "\"") const;

 private:
  std::string root_;
};

}  // namespace fmha
