#include "device/compile/disk_cache.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>

#include "core/error.hpp"
#include "core/file.hpp"

namespace fmha {
namespace {

std::string checksum(const CompiledKernel& kernel) {
  return Digest().add(kernel.ptx).add(kernel.cubin).add(kernel.log).hex();
}

}  // namespace

std::optional<DiskCache> DiskCache::of_user() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache && *cache == '/')
    return DiskCache(std::filesystem::path(cache) / "fmha-bench");
  if (const char* home = std::getenv("HOME"); home && *home)
    return DiskCache(std::filesystem::path(home) / ".cache/fmha-bench");
  return std::nullopt;
}

// An entry is one line, "checksum ptx_bytes cubin_bytes log_bytes", and then those three parts.
std::optional<CompiledKernel> DiskCache::find(const std::string& key) const {
  std::error_code error;
  const uintmax_t file_bytes = std::filesystem::file_size(folder_ / key, error);
  std::ifstream file(folder_ / key, std::ios::binary);
  std::string expected;
  if (error || !(file >> expected)) return std::nullopt;

  CompiledKernel kernel;
  const auto parts = {&kernel.ptx, &kernel.cubin, &kernel.log};
  for (std::string* part : parts) {
    uintmax_t bytes = 0;
    if (!(file >> bytes) || bytes > file_bytes) return std::nullopt;
    part->resize(bytes);
  }
  file.ignore();
  for (std::string* part : parts) file.read(part->data(), static_cast<std::streamsize>(part->size()));
  if (!file || checksum(kernel) != expected) return std::nullopt;
  return kernel;
}

bool DiskCache::store(const std::string& key, const CompiledKernel& kernel) const {
  std::error_code ignored;
  std::filesystem::create_directories(folder_, ignored);
  try {
    write_file_atomically(folder_ / key,
                          fmt::format("{} {} {} {}\n{}{}{}", checksum(kernel), kernel.ptx.size(), kernel.cubin.size(),
                                      kernel.log.size(), kernel.ptx, kernel.cubin, kernel.log));
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace fmha
