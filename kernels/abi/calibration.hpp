#pragma once

#include "abi/types.hpp"

namespace fmha::abi {

/// The one argument of every microbenchmark.
struct CalibrationParams {
  TensorMap map;  ///< of `data`, as rows of 256 bytes, with a box of `size` bytes in rows of 128
  u64 data;       ///< N(0,1) in bf16
  u64 results;    ///< two counters of 64 bits, and then room for what keeps the work alive
  u32 repeats;
  u32 size;          ///< of one copy or one step, in bytes
  u32 span;          ///< how many of those a CTA goes through before it starts again
  u32 depth;         ///< how many are in flight, or how much other work there is
  u32 sharers_log2;  ///< of the consecutive CTAs that read the same boxes
  u32 zero;          ///< which the compiler does not know
};

}  // namespace fmha::abi
