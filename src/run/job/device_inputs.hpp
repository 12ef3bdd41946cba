#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/tensors.hpp"
#include "problem/layout.hpp"
#include "run/job/gaps.hpp"

namespace fmha {

/// The bytes of one input buffer, as the device is to hold them.
struct InputImage {
  std::string name;
  std::span<const std::byte> bytes;
};

/// Puts inputs into the device's layout: V transposed, or K and V in shuffled pages.
class InputArranger {
 public:
  InputArranger(const Problem& problem, uint64_t seed);

  /// The images last while `inputs` does, and until the next call.
  std::vector<InputImage> arrange(const Inputs& inputs, Gaps gaps);

 private:
  std::span<const std::byte> arranged_values(const Tensor& v);
  std::span<const std::byte> transposed(const Tensor& v);
  std::span<const std::byte> paged(const Tensor& tensor, HostBuffer& pool) const;

  Problem problem_;
  DeviceLayout layout_;
  std::vector<int32_t> page_table_;
  HostBuffer k_;
  HostBuffer v_;
  std::optional<Gaps> gaps_;  ///< as they now are in those two
};

}  // namespace fmha
