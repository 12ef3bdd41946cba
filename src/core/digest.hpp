#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// FNV-1a digests, which are the same on every machine. They are good against accidents and not against an adversary.
// Ids, reports and recordings store their values, so those must never change.
namespace fmha {

template <class Word, Word OffsetBasis, Word Prime>
class Fnv1a {
 public:
  /// One round, on a byte or on a whole word.
  constexpr Fnv1a& mix(Word word) {
    state_ = (state_ ^ word) * Prime;
    return *this;
  }
  Fnv1a& add(std::span<const std::byte> bytes) {
    for (const std::byte byte : bytes) mix(std::to_integer<uint8_t>(byte));
    return *this;
  }
  Fnv1a& add(std::string_view text) { return add(std::as_bytes(std::span(text))); }
  constexpr Word value() const { return state_; }

 private:
  Word state_ = OffsetBasis;
};

using Digest32 = Fnv1a<uint32_t, 0x811c'9dc5, 0x100'0193>;
using Digest64 = Fnv1a<uint64_t, 0xcbf2'9ce4'8422'2325, 0x100'0000'01b3>;

/// 128 bits over a list of texts. Each text's length goes first, so that no two lists run together.
class Digest {
 public:
  Digest& add(std::string_view text);
  std::string hex() const;

 private:
  Fnv1a<__uint128_t, __uint128_t{0x6c62'272e'07bb'0142} << 64 | 0x62b8'2175'6295'c58d, __uint128_t{1} << 88 | 0x13b>
      state_;
};

}  // namespace fmha
