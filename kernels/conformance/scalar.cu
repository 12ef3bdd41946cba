// Runs each instruction of the list INSTRUCTIONS on every thread's operands.
#include "conformance/abi.hpp"
#include "conformance/scalar_instructions.hpp"

namespace fmha::conformance {

#define FMHA_RUN(name, text, pool_a, pool_b, pool_c, ...)                                                           \
  asm volatile(                                                                                                     \
      "{ .reg .b32 a, b, c, d; .reg .b16 ha, hb, hc, hd; .reg .pred p, q;\n"                                        \
      "  cvt.u32.u64 a, %1; cvt.u32.u64 b, %2; cvt.u32.u64 c, %3;\n"                                                \
      "  cvt.u16.u64 ha, %1; cvt.u16.u64 hb, %2; cvt.u16.u64 hc, %3;\n" text "}"                                    \
      : "=l"(*result)                                                                                               \
      : "l"(in[scalar_input_index(Pool::pool_a, 0, thread)]), "l"(in[scalar_input_index(Pool::pool_b, 1, thread)]), \
        "l"(in[scalar_input_index(Pool::pool_c, 2, thread)]));                                                      \
  result += kScalarThreads;

extern "C" __global__ void scalar(const u64* __restrict__ in, u64* __restrict__ out) {
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  u64* result = out + thread;
  INSTRUCTIONS(FMHA_RUN)
}

}  // namespace fmha::conformance
