#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/decode/decoder.hpp"

namespace fmha::sim {

/// The operation of `atom`, `red` or `cp.reduce`.
enum class Update : uint8_t { kAdd, kMin, kMax, kAnd, kOr, kXor, kInc, kDec, kExchange, kCompareAndSwap };

Update take_update(Decoder& decoder);

/// Updates one aligned value of 2 to 8 bytes in global memory, and returns what it was. The cluster must have the turn.
uint64_t update_global(std::byte* memory, const Type& type, Update update, uint64_t operand, uint64_t swap_in = 0);

}  // namespace fmha::sim
