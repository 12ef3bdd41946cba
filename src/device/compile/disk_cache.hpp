#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/digest.hpp"
#include "device/device.hpp"

namespace fmha {

/// Compiled kernels by key. It only saves time: a damaged entry is a miss.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  /// $XDG_CACHE_HOME/fmha-bench, else ~/.cache/fmha-bench; none if there is no home.
  static std::optional<DiskCache> of_user();

  const std::filesystem::path& folder() const { return folder_; }

  /// The PTX, the cubin and the log.
  std::optional<CompiledKernel> find(const std::string& key) const;
  /// False if the entry could not be written.
  bool store(const std::string& key, const CompiledKernel& kernel) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace fmha
