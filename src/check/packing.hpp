#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "check/tensors.hpp"
#include "core/random.hpp"
#include "problem/packed_cache.hpp"

// Between the bytes of a packed cache and the values that they stand for.

namespace fmha {

/// The bytes of one token.
class PackedToken {
 public:
  PackedToken(const PackedLayout& layout, std::span<const std::byte> bytes) : layout_(layout), bytes_(bytes) {}

  /// Before its scale, if it has one.
  float stored(int64_t column) const;
  float scale(int64_t block) const;
  float value(int64_t column) const {
    return stored(column) * (column < layout_.coded_columns ? scale(column / layout_.block_columns) : 1);
  }

 private:
  const PackedLayout& layout_;
  std::span<const std::byte> bytes_;
};

/// Quantises as FlashMLA does, except that each power-of-two scale is 1, 2, 4 or 8 times the smallest that fits. On
/// N(0,1) data nearly all the smallest are equal, and a kernel could take any one for another.
void pack_token(const PackedLayout& layout, std::span<const float> values, Random random, std::span<std::byte> token);

/// Sets the bit of a token that holds a column's sign.
void set_sign_bit(const PackedLayout& layout, int64_t column, std::span<std::byte> token);

/// Packs K, and leaves in it what the bytes stand for. It does nothing to a plain cache.
void pack_keys(const Problem& problem, const Random& random, Inputs& inputs);

/// Fills K from the packed bytes.
void unpack_keys(const Problem& problem, Inputs& inputs);

}  // namespace fmha
