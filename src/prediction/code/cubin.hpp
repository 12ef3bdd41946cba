#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace fmha::prediction {

inline constexpr size_t kInstructionBytes = 16;

/// One kernel of a cubin. It refers to the cubin's bytes.
struct CubinKernel {
  std::string_view code;
  std::vector<int> ptx_lines;  ///< for each instruction; empty if it was assembled without line information
  int registers = 0;           ///< of each thread
};

/// Throws InputError if the cubin is damaged, or lacks the kernel.
CubinKernel read_kernel(std::string_view cubin, std::string_view entry);

}  // namespace fmha::prediction
