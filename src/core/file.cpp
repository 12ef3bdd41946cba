#include "core/file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;  // less the umask

/// A device or a pipe, which a rename would replace.
bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

/// The file that a link leads to, so that the link survives the rename.
std::string resolve_links(const std::string& path) {
  std::error_code failure;
  const fs::path target = fs::canonical(path, failure);
  return failure ? path : target.string();
}

std::string draft_beside(const std::string& path) {
  // Random, since machines that share a folder may share a process id.
  return fs::path(path).replace_filename(fmt::format(".fmha-{}-{:08x}.tmp", getpid(), std::random_device()()));
}

}  // namespace

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) close(number_);
}

bool FileDescriptor::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(number_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

std::string last_system_error() { return std::generic_category().message(errno); }

std::string read_file(const std::string& path, int64_t max_bytes) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw InputError("cannot read {}: {}", path, last_system_error());
  std::error_code not_regular;
  const uintmax_t known_bytes = fs::file_size(path, not_regular);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (std::cmp_less_equal(not_regular ? bytes.size() : std::max<uintmax_t>(known_bytes, bytes.size()), max_bytes)) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return bytes;
    if (count > 0) bytes.append(chunk.data(), count);
    if (count < 0 && errno != EINTR) throw InputError("cannot read {}: {}", path, last_system_error());
  }
  throw InputError("{} is larger than the limit of {}", path, format_bytes(static_cast<double>(max_bytes)));
}

AtomicFile::AtomicFile(const std::string& path) : path_(path) {
  std::error_code ignored;
  if (path.empty()) throw InputError("cannot write a file with an empty name");
  if (fs::is_directory(path, ignored)) throw InputError("cannot write {}: it is a directory", path);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT)
    throw InputError("cannot write {}: {}", path, last_system_error());
  if (is_stream(path)) {
    file_ = FileDescriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  } else {
    path_ = resolve_links(path);
    draft_path_ = draft_beside(path_);
    file_ = FileDescriptor(open(draft_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
  }
  if (!file_ && (errno == ENOSPC || errno == EDQUOT))
    throw WriteError("cannot write {}: {}", path, last_system_error());
  if (!file_)
    throw InputError("cannot write {}: {}", path, errno == ENOENT ? "its folder does not exist" : last_system_error());
}

AtomicFile::~AtomicFile() {
  if (!draft_path_.empty()) unlink(draft_path_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (!file_.write_all(bytes)) throw WriteError("cannot write {}: {}", path_, last_system_error());
}

void AtomicFile::commit() {
  if (draft_path_.empty()) return;
  std::error_code absent;
  if (const fs::file_status old = fs::status(path_, absent); !absent)
    fs::permissions(draft_path_, old.permissions(), absent);
  if (fdatasync(file_.get()) != 0 || std::rename(draft_path_.c_str(), path_.c_str()) != 0)
    throw WriteError("cannot write {}: {}", path_, last_system_error());
  draft_path_.clear();
}

void write_file_atomically(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void require_writable(const std::string& path) {
  if (is_stream(path)) return;  // opening a pipe to try it would show its reader an end of file
  const AtomicFile trial(path);
}

}  // namespace fmha
