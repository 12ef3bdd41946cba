#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "device/device.hpp"

namespace fmha {

/// A digest of a list of texts, good against accidents and not against an adversary.
class Digest {
 public:
  Digest& add(std::string_view text);
  std::string hex() const;

 private:
  __uint128_t state_ = __uint128_t{0x6c62272e07bb0142} << 64 | 0x62b821756295c58d;
};

/// Compiled kernels by key. It only saves time: a damaged entry is a miss.
class DiskCache {
 public:
  explicit DiskCache(std::filesystem::path folder) : folder_(std::move(folder)) {}
  /// $XDG_CACHE_HOME/fmha-bench, else ~/.cache/fmha-bench; none if there is no home.
  static std::optional<DiskCache> of_user();

  /// The PTX, the cubin and the log.
  std::optional<CompiledKernel> find(const std::string& key) const;
  /// False if the entry could not be written.
  bool store(const std::string& key, const CompiledKernel& kernel) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace fmha
