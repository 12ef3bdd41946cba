#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/error.hpp"
#include "core/file.hpp"

namespace fmha {

/// A new folder that goes away with the test.
class TempDir {
 public:
  TempDir() : path_(std::filesystem::temp_directory_path() / "fmha-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw Error("cannot make {}: {}", path_, last_system_error());
  }
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ + "/" + std::string(name); }

  /// Returns the new file's path.
  std::string write(std::string_view name, std::string_view bytes) const {
    write_file_atomically(*this / name, bytes);
    return *this / name;
  }

 private:
  std::string path_;
};

}  // namespace fmha
