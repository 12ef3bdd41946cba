#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "candidates/gaps.hpp"
#include "check/checker.hpp"
#include "core/host_buffer.hpp"
#include "problem/operation.hpp"
#include "problem/packed_cache.hpp"

namespace fmha {

/// A strided tensor as the checker has it.
TensorSpec without_gaps(TensorSpec tensor);

/// Puts dense inputs into the device's layouts: transposed, in shuffled pages, or in those of a packed cache.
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

  /// What the tensor holds, before any pages or transposing.
  std::span<const std::byte> contents_of(const TensorSpec& tensor, const Checker& checker);
  void transpose(const TensorSpec& tensor, std::span<const std::byte> dense, std::span<std::byte> image) const;
  void scatter_pages(const TensorSpec& tensor, std::span<const std::byte> dense, std::span<std::byte> pool) const;
  void scatter_tokens(const PackedCache& cache, std::span<const std::byte> tokens, std::span<std::byte> pool) const;
  /// Counted within their sequence, or within the whole cache.
  std::vector<int32_t> indices_into(const PackedCache& cache, const Checker& checker, bool in_kvcache) const;
  int64_t page_of(const PackedCache& cache, int64_t batch, int64_t key) const;

  Problem problem_;
  std::vector<int32_t> page_table_;
  std::vector<int32_t> extra_page_table_;
  std::map<std::string, std::vector<int32_t>> lists_;
  std::map<std::string, std::vector<std::byte>> nvfp4_parts_;
  std::map<std::string, Image> images_;
};

}  // namespace fmha
