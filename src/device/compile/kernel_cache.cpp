#include "device/compile/kernel_cache.hpp"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "core/console.hpp"
#include "core/text.hpp"
#include "device/compile/disk_cache.hpp"

namespace fmha {
namespace {

struct InMemory {
  std::mutex mutex;
  std::map<std::string, CompiledKernel> kernels;
};

InMemory& in_memory() {
  static InMemory cache;
  return cache;
}

}  // namespace

std::optional<CompiledKernel> find_cached(const std::string& key) {
  if (const std::optional<DiskCache> disk = DiskCache::of_user())
    if (std::optional<CompiledKernel> kernel = disk->find(key)) return kernel;
  const std::scoped_lock lock(in_memory().mutex);
  const auto found = in_memory().kernels.find(key);
  return found != in_memory().kernels.end() ? std::optional(found->second) : std::nullopt;
}

void store_cached(const std::string& key, const CompiledKernel& kernel) {
  const std::optional<DiskCache> disk = DiskCache::of_user();
  if (disk && disk->store(key, kernel)) return;
  const std::scoped_lock lock(in_memory().mutex);
  if (in_memory().kernels.empty()) {
    const std::string why = disk ? fmt::format("the cache {} cannot be written", printable(disk->folder().string()))
                                 : "there is no home folder for a cache";
    note(why + ", so every run compiles its kernels again. Set XDG_CACHE_HOME to a folder that can be written");
  }
  in_memory().kernels[key] = kernel;
}

}  // namespace fmha
