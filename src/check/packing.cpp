#include "check/packing.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/number_format.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

constexpr std::array<float, 8> kE2m1Magnitudes{0, 0.5, 1, 1.5, 2, 3, 4, 6};
constexpr uint32_t kE2m1Sign = 8;
constexpr int kFp32MantissaBits = 23;
constexpr uint32_t kE8m0Nan = 0xff;

/// To the nearest, ties to the even code. Too large a value becomes the largest.
uint32_t encode_e2m1(float value) {
  uint32_t code = 0;
  for (uint32_t above = 1; above < kE2m1Magnitudes.size(); ++above) {
    const float midpoint = (kE2m1Magnitudes[above - 1] + kE2m1Magnitudes[above]) / 2;
    code += (above % 2 == 0 ? std::abs(value) >= midpoint : std::abs(value) > midpoint) ? 1 : 0;
  }
  return code | (std::signbit(value) ? kE2m1Sign : 0);
}

float decode_e2m1(uint32_t code) {
  return ((code & kE2m1Sign) != 0 ? -1.0F : 1.0F) * kE2m1Magnitudes[code % kE2m1Sign];
}

/// Where a number lies in a token.
struct BitField {
  int64_t first_bit;
  int bits;

  uint32_t read(std::span<const std::byte> token) const {
    if (bits <= 8) return std::to_integer<uint32_t>(token[first_bit / 8]) >> first_bit % 8 & ((1U << bits) - 1);
    uint32_t value = 0;
    std::memcpy(&value, &token[first_bit / 8], bits / 8);
    return value;
  }

  /// Into bits that are zero.
  void write(uint32_t value, std::span<std::byte> token) const {
    if (bits <= 8)
      token[first_bit / 8] |= static_cast<std::byte>(value << first_bit % 8);
    else
      std::memcpy(&token[first_bit / 8], &value, bits / 8);
  }
};

BitField field_of_column(const PackedLayout& layout, int64_t column) {
  if (column < layout.coded_columns) return {column * layout.code_bits, layout.code_bits};
  return {8 * layout.bf16_offset + 16 * (column - layout.coded_columns), 16};
}

BitField field_of_scale(const PackedLayout& layout, int64_t block) {
  const int bits = layout.scale == PackedLayout::Scale::kFp32 ? 32 : 8;
  return {8 * layout.scales_offset + block * bits, bits};
}

uint32_t choose_scale(const PackedLayout& layout, float largest, Random& random) {
  constexpr float kSmallestE4m3 = 0x1p-9F;
  if (layout.scale == PackedLayout::Scale::kE4m3)
    return encode(std::max(largest / kE2m1Magnitudes.back(), kSmallestE4m3), DType::kFp8);
  const auto exponent = static_cast<uint32_t>(smallest_e8m0(largest) + random.below(kScaleChoices));
  return layout.scale == PackedLayout::Scale::kE8m0 ? exponent : exponent << kFp32MantissaBits;
}

/// Calls `visit(layout, bytes, K or V, its row there)` for each token and head, on all cores.
template <class Visit>
void for_each_token(const Problem& problem, Inputs& inputs, const Visit& visit) {
  constexpr int64_t kTokensPerChunk = 1 << 10;
  for (const PackedTensor& packed : packed_tensors(problem)) {
    Tensor& tokens = inputs.packed[packed.index];
    Tensor& dense = packed.is_v ? inputs.v : inputs.k;
    const int64_t per_sequence = tokens.rows() / tokens.shape()[0];
    parallel_chunks(tokens.rows(), kTokensPerChunk, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row)
        visit(packed.layout, tokens.row(row).bytes(), dense,
              dense.row_index(row / per_sequence, packed.first_key, 0) + row % per_sequence);
    });
  }
}

}  // namespace

float decode_e8m0(uint32_t bits) {
  constexpr int kBias = 127;
  if (bits == kE8m0Nan) return std::numeric_limits<float>::quiet_NaN();
  return std::ldexp(1.0F, static_cast<int>(bits) - kBias);
}

uint32_t smallest_e8m0(float largest) {
  constexpr float kScaleFloor = 1e-4F;
  return ((std::bit_cast<uint32_t>(std::max(largest / kFp8Largest, kScaleFloor)) - 1) >> kFp32MantissaBits) + 1;
}

float PackedToken::stored(int64_t column) const {
  const BitField field = field_of_column(layout_, column);
  const uint32_t bits = field.read(bytes_);
  return field.bits == 4 ? decode_e2m1(bits) : decode(bits, field.bits == 8 ? DType::kFp8 : DType::kBf16);
}

float PackedToken::scale(int64_t block) const {
  const uint32_t bits = field_of_scale(layout_, block).read(bytes_);
  if (layout_.scale == PackedLayout::Scale::kE8m0) return decode_e8m0(bits);
  return decode(bits, layout_.scale == PackedLayout::Scale::kE4m3 ? DType::kFp8 : DType::kFp32);
}

void pack_token(const PackedLayout& layout, std::span<const float> values, Random random, std::span<std::byte> token) {
  std::ranges::fill(token, std::byte{0});
  for (int64_t block = 0; block < layout.blocks(); ++block) {
    const int64_t first = block * layout.block_columns;
    const auto [low, high] = std::ranges::minmax(values.subspan(first, layout.block_columns));
    field_of_scale(layout, block).write(choose_scale(layout, std::max(-low, high), random), token);
    const float scale = PackedToken(layout, token).scale(block);
    for (int64_t column = first; column < first + layout.block_columns; ++column) {
      const float code = values[column] / scale;
      field_of_column(layout, column)
          .write(layout.code_bits == 4 ? encode_e2m1(code) : encode(code, DType::kFp8), token);
    }
  }
  for (int64_t column = layout.coded_columns; column < layout.columns; ++column)
    field_of_column(layout, column).write(encode(values[column], DType::kBf16), token);
}

void set_sign_bit(const PackedLayout& layout, int64_t column, std::span<std::byte> token) {
  const BitField field = field_of_column(layout, column);
  field.write(1U << (field.bits - 1), token);
}

std::vector<PackedTensor> packed_tensors(const Problem& problem) {
  if (const int64_t page_keys = problem.is_paged() ? problem.page_size : problem.sk; problem.nvfp4_cache)
    return {{.layout = nvfp4_layout(problem.hd), .index = 0, .title = "K", .page_keys = page_keys},
            {.layout = nvfp4_layout(problem.hdv), .index = 1, .title = "V", .is_v = true, .page_keys = page_keys}};
  std::vector<PackedTensor> tensors;
  for (const PackedCache& cache : packed_caches(problem))
    tensors.push_back({.layout = *cache.layout,
                       .index = tensors.size(),
                       .title = cache.is_extra ? "the second cache" : "the first cache",
                       .first_key = cache.first_key,
                       .page_keys = cache.page_keys});
  return tensors;
}

void pack_keys(const Problem& problem, const Random& random, Inputs& inputs) {
  for_each_token(problem, inputs,
                 [&](const PackedLayout& layout, std::span<std::byte> token, Tensor& dense, int64_t row) {
                   std::vector<float> values(layout.columns);
                   dense.read_row(row, values.data());
                   pack_token(layout, values, random.fork(row), token);
                 });
  unpack_keys(problem, inputs);
}

void unpack_keys(const Problem& problem, Inputs& inputs) {
  for_each_token(
      problem, inputs, [](const PackedLayout& layout, std::span<std::byte> bytes, Tensor& dense, int64_t index) {
        const PackedToken token(layout, bytes);
        const TensorRow row = dense.row(index);
        for (int64_t first = 0; first < layout.columns; first += layout.block_columns) {
          const float scale = first < layout.coded_columns ? token.scale(first / layout.block_columns) : 1;
          for (int64_t column = first; column < std::min(first + layout.block_columns, layout.columns); ++column)
            row.set(column, token.stored(column) * scale);
        }
      });
}

}  // namespace fmha
