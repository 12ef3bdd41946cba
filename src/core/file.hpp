#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/error.hpp"

namespace fmha {

/// Owns a file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number = -1) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;
  ~FileDescriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }
  /// False, with errno set, if not all of it could be written.
  [[nodiscard]] bool write_all(std::string_view bytes) const;

 private:
  int number_;
};

/// A file that was asked for could not be written. It ends the run, since no kernel is to blame for it.
class WriteError : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

/// What errno says, in words.
std::string last_system_error();

/// Throws InputError if the file cannot be read or is longer than `max_bytes`.
std::string read_file(const std::string& path, int64_t max_bytes = int64_t{1} << 30);

/// A file that appears whole or not at all: it is written beside its path and renamed by `commit`. A device or a pipe
/// is written in place. Throws InputError if the path cannot be written, and WriteError if the disk fills up.
class AtomicFile {
 public:
  explicit AtomicFile(const std::string& path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::string draft_path_;  ///< empty when writing in place, and once committed
  FileDescriptor file_;
};

void write_file_atomically(const std::string& path, std::string_view bytes);

/// Throws InputError now if writing `path` would later. It leaves the path as it was.
void require_writable(const std::string& path);

}  // namespace fmha
