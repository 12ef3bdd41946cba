#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "candidates/gaps.hpp"
#include "check/checker.hpp"
#include "core/host_buffer.hpp"
#include "problem/operation.hpp"

namespace fmha {

/// Puts dense inputs into the device's layouts: transposed, or in shuffled pages.
class InputArranger {
 public:
  InputArranger(const Problem& problem, uint64_t seed);

  /// The bytes that the tensor's buffer is to hold. They last while the checker's inputs do, and until the next call
  /// for this tensor.
  std::span<const std::byte> arrange(const TensorSpec& tensor, const Checker& checker, Gaps gaps);

 private:
  struct Image {
    HostBuffer bytes;
    std::optional<Gaps> gaps;  ///< as they now are
  };

  void transpose(const TensorSpec& tensor, std::span<const std::byte> dense, std::span<std::byte> image) const;
  void scatter_pages(const TensorSpec& tensor, std::span<const std::byte> dense, std::span<std::byte> pool) const;

  Problem problem_;
  std::vector<int32_t> page_table_;
  std::map<std::string, Image> images_;
};

}  // namespace fmha
