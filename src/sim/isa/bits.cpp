// Logic, shifts and bit fields.
#include <algorithm>
#include <bit>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"

namespace fmha::sim {
namespace {

using Word = uint32_t;

template <class T>
constexpr Word kBitsOf = 8 * sizeof(T);

constexpr uint64_t low_bits(Word count) { return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1; }

template <class Function>
void decode_logic(Decoder& decoder, Function function) {
  with_word(decoder.take_type(), [&]<class T>(T) { emit_lanewise<T, T, T>(decoder, function); });
  keep_halves_apart(decoder);
}

/// Masking with a defined zero is how kernels clean padding.
void decode_and(Decoder& decoder) {
  decode_logic(decoder, [](auto a, auto b) { return a & b; });
  DataFlow& flow = decoder.instruction.flow;
  flow.rule = [sources = flow.sources](const Warp& warp, size_t n) {
    const Reg a{sources[n]};
    const Reg b{sources[n + sources.size() / 2]};
    const auto may_be_set = [&](Reg reg) {
      Taint halves = warp.shadow.taint(reg);
      for (int lane = 0; lane < kWarpSize; ++lane) {
        const Word word = warp.registers.words(reg)[lane];
        halves = halves | Taint{(word & 0xffff) != 0 ? lane_bit(lane) : 0, word >> 16 != 0 ? lane_bit(lane) : 0};
      }
      return halves;
    };
    return (warp.shadow.taint(a) | warp.shadow.taint(b)) & may_be_set(a) & may_be_set(b);
  };
}

void decode_not(Decoder& decoder) {
  const Type type = decoder.take_type();
  with_word(type, [&]<class T>(T) {
    emit_lanewise<T, T>(decoder, [flip = type == kPred ? T{1} : ~T{0}](T a) { return a ^ flip; });
  });
}

void decode_lop3(Decoder& decoder) {
  decoder.require("b32");
  emit_lanewise<Word, Word, Word, Word, Word>(decoder, [](Word a, Word b, Word c, Word table) {
    Word result = 0;
    for (Word row = 0; row < 8; ++row)
      result |= -(table >> row & 1) & ((row & 4) != 0 ? a : ~a) & ((row & 2) != 0 ? b : ~b) & ((row & 1) != 0 ? c : ~c);
    return result;
  });
  keep_halves_apart(decoder);
}

/// A shift by 16 or more is how compilers move one half of a word, and drop the other.
void follow_shifted_halves(Decoder& decoder, const Type& type, bool left) {
  if (type.bits != 32) return;
  DataFlow& flow = decoder.instruction.flow;
  flow.rule = [value = Reg{flow.sources[0]}, amount = Reg{flow.sources[1]}, left](const Warp& warp, size_t) {
    const Taint taint = warp.shadow.taint(value);
    const LaneMask by_amount = warp.shadow.taint(amount).any();
    if (warp.uniform(amount) < 16) return Taint::whole(taint.any() | by_amount);
    return (left ? Taint{0, taint.low} : Taint{taint.high, 0}) | Taint::whole(by_amount);
  };
}

void decode_shl(Decoder& decoder) {
  const Type type = decoder.take_type();
  with_word(type, [&]<class T>(T) {
    emit_lanewise<T, T, Word>(decoder, [](T a, Word amount) { return amount < kBitsOf<T> ? a << amount : 0; });
  });
  follow_shifted_halves(decoder, type, true);
}

void decode_shr(Decoder& decoder) {
  const Type type = decoder.take_type();
  with_integer(type, [&]<class T>(T) {
    emit_lanewise<T, T, Word>(decoder, [](T a, Word amount) {
      return std::is_signed_v<T> || amount < kBitsOf<T> ? a >> std::min(amount, kBitsOf<T> - 1) : 0;
    });
  });
  follow_shifted_halves(decoder, type, false);
}

Word clamp_or_wrap(Word amount, bool clamp) { return clamp ? std::min(amount, 32U) : amount % 32; }

void decode_shf(Decoder& decoder) {
  const bool left = decoder.require_one_of({"l", "r"}) == 0;
  const bool clamp = decoder.require_one_of({"clamp", "wrap"}) == 0;
  decoder.require("b32");
  emit_lanewise<Word, Word, Word, Word>(decoder, [=](Word low, uint64_t high, Word amount) {
    return (high << 32 | low) >> (left ? 32 - clamp_or_wrap(amount, clamp) : clamp_or_wrap(amount, clamp));
  });
}

void decode_bmsk(Decoder& decoder) {
  const bool clamp = decoder.require_one_of({"clamp", "wrap"}) == 0;
  decoder.require("b32");
  emit_lanewise<Word, Word, Word>(decoder, [=](Word start, Word length) {
    return low_bits(clamp_or_wrap(length, clamp)) << clamp_or_wrap(start, clamp);
  });
}

void decode_szext(Decoder& decoder) {
  const bool clamp = decoder.require_one_of({"clamp", "wrap"}) == 0;
  const bool is_signed = decoder.require_one_of({"s32", "u32"}) == 0;
  emit_lanewise<Word, Word, Word>(decoder, [=](Word a, Word count) {
    const uint64_t mask = low_bits(clamp_or_wrap(count, clamp));
    return is_signed && (a & (mask + 1) / 2) != 0 ? a | ~mask : a & mask;
  });
}

void decode_bfe(Decoder& decoder) {
  with_integer(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<T, T, Word, Word>(decoder, [](T a, uint8_t start, uint8_t length) -> uint64_t {
      if (length == 0 || (std::is_unsigned_v<T> && start >= kBitsOf<T>)) return 0;
      const uint64_t field = a >> std::min<Word>(start, kBitsOf<T> - 1);
      const bool negative = std::is_signed_v<T> && (field >> std::min(length - 1, 63) & 1) != 0;
      return negative ? field | ~low_bits(length) : field & low_bits(length);
    });
  });
}

void decode_bfi(Decoder& decoder) {
  with_word(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<T, T, T, Word, Word>(decoder, [](uint64_t field, uint64_t into, uint8_t start, uint8_t length) {
      if (start >= kBitsOf<T>) return into;
      const uint64_t mask = low_bits(length) << start;
      return (into & ~mask) | (field << start & mask);
    });
  });
}

void decode_bfind(Decoder& decoder) {
  const bool as_shift = decoder.take("shiftamt");
  with_integer(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<Word, T>(decoder, [as_shift](T a) {
      const Word width = std::bit_width(static_cast<std::make_unsigned_t<T>>(std::cmp_less(a, 0) ? ~a : a));
      return as_shift && width != 0 ? kBitsOf<T> - width : width - 1;
    });
  });
}

void decode_brev(Decoder& decoder) {
  with_word(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<T, T>(decoder, [](T a) {
      T reversed = 0;
      for (Word bit = 0; bit < kBitsOf<T>; ++bit) reversed = reversed << 1 | (a >> bit & 1);
      return reversed;
    });
  });
}

template <class Function>
void decode_count(Decoder& decoder, Function function) {
  with_word(decoder.take_type(), [&]<class T>(T) { emit_lanewise<Word, T>(decoder, function); });
}

/// Each nibble of the selector picks one of eight bytes, and its top bit spreads that byte's sign.
void decode_prmt(Decoder& decoder) {
  decoder.require("b32");
  emit_lanewise<Word, Word, Word, Word>(decoder, [](Word a, uint64_t b, Word selector) {
    Word result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      const auto byte = static_cast<int8_t>((b << 32 | a) >> 8 * (selector & 7));
      result |= Word{static_cast<uint8_t>((selector & 8) != 0 ? byte >> 7 : byte)} << 8 * i;
    }
    return result;
  });
  DataFlow& flow = decoder.instruction.flow;
  flow.rule = [sources = flow.sources](const Warp& warp, size_t) {
    const Taint a = warp.shadow.taint({sources[0]});
    const Taint b = warp.shadow.taint({sources[1]});
    const std::array halves{a.low, a.high, b.low, b.high};
    Taint taint = Taint::whole(warp.shadow.taint({sources[2]}).any());
    for (const int lane : EachLane(warp.active())) {
      const auto byte = [&](int i) { return halves[warp.registers.words({sources[2]})[lane] >> (4 * i + 1) & 3]; };
      taint = taint | (Taint{byte(0) | byte(1), byte(2) | byte(3)} & Taint::whole(lane_bit(lane)));
    }
    return taint;
  };
}

constexpr auto kBitForms = std::to_array<Form>({
    {"and", decode_and},
    {"or", [](Decoder& d) { decode_logic(d, [](auto a, auto b) { return a | b; }); }},
    {"xor", [](Decoder& d) { decode_logic(d, [](auto a, auto b) { return a ^ b; }); }},
    {"not", decode_not},
    {"lop3", decode_lop3},
    {"shl", decode_shl},
    {"shr", decode_shr},
    {"shf", decode_shf},
    {"bmsk", decode_bmsk},
    {"szext", decode_szext},
    {"bfe", decode_bfe},
    {"bfi", decode_bfi},
    {"bfind", decode_bfind},
    {"brev", decode_brev},
    {"popc", [](Decoder& d) { decode_count(d, [](auto a) { return std::popcount(a); }); }},
    {"clz", [](Decoder& d) { decode_count(d, [](auto a) { return std::countl_zero(a); }); }},
    {"prmt", decode_prmt},
});

}  // namespace

std::span<const Form> bit_forms() { return kBitForms; }

}  // namespace fmha::sim
