#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "check/tensors.hpp"
#include "core/random.hpp"
#include "problem/packed_cache.hpp"

// Between the bytes of a packed cache and the values that they stand for.

namespace fmha {

float decode_e8m0(uint32_t bits);
/// The bits of the smallest power of two under which values up to `largest` fit e4m3.
uint32_t smallest_e8m0(float largest);
/// The tool's own scales are that, doubled a random number of times that is below this.
inline constexpr int64_t kScaleChoices = 4;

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

/// One tensor of `Inputs::packed`, and where its values belong.
struct PackedTensor {
  PackedLayout layout;
  size_t index;
  std::string_view title;  ///< "the second cache", or "V"
  bool is_v = false;
  int64_t first_key = 0;
  int64_t page_keys;
};

/// None for a plain cache.
std::vector<PackedTensor> packed_tensors(const Problem& problem);

/// Packs K and V, and leaves in them what the bytes stand for. It does nothing to a plain cache.
void pack_keys(const Problem& problem, const Random& random, Inputs& inputs);

/// Fills K, and a V of its own, from the packed bytes.
void unpack_keys(const Problem& problem, Inputs& inputs);

}  // namespace fmha
