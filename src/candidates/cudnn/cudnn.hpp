#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "core/unsupported.hpp"
#include "device/binding.hpp"
#include "gpu/gpu.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What cuDNN's fp8 attention reads from device memory, beside the problem's tensors.
struct CudnnScalars {
  static constexpr const char* kBuffer = "cudnn_scalars";
  /// It also writes the largest P and O, each to a buffer of one float.
  static constexpr std::array kMaxima{"cudnn_largest_p", "cudnn_largest_o"};

  float scale_p = 256;  ///< P is at most 1, and e4m3 has little room below that
  float descale_p = 1 / scale_p;
  float scale_o = 1;
};

/// cuDNN's fused attention for one problem, with every execution plan that it offers.
class CudnnAttention {
 public:
  virtual ~CudnnAttention() = default;

  virtual int64_t plan_count() const = 0;
  /// Enough for any of the plans.
  virtual int64_t workspace_bytes() const = 0;
  /// `buffers` holds the problem's tensors, "q_lens", "kv_lens" and "workspace", and in fp8 those of CudnnScalars.
  virtual void enqueue(int64_t plan, const Bindings& buffers) = 0;
};

/// Such as "9.19.0", or why cuDNN cannot be used: it was absent from the build, or is from this machine.
OrUnsupported<std::string> cudnn_version();

OrUnsupported<std::unique_ptr<CudnnAttention>> make_cudnn_attention(const Problem& problem, Gpu& gpu);

}  // namespace fmha
