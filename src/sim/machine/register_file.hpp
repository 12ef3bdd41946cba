#pragma once

#include <bit>
#include <cstdint>
#include <memory_resource>
#include <type_traits>
#include <vector>

#include "sim/machine/lanes.hpp"

namespace fmha::sim {

/// A warp's registers and constants. A slot holds one 32-bit word for each lane, so instructions are vector loops.
class RegisterFile {
 public:
  RegisterFile(uint32_t slots, std::pmr::memory_resource* arena) : slots_(slots, arena) {}

  Lanes<uint32_t>& words(Reg reg) { return slots_[reg.slot].words; }
  const Lanes<uint32_t>& words(Reg reg) const { return slots_[reg.slot].words; }

  /// One lane of a register of either width.
  uint64_t get(Reg reg, int lane) const {
    return words(reg)[lane] | (reg.wide ? uint64_t{words(reg.high())[lane]} << 32 : 0);
  }
  void set(Reg reg, int lane, uint64_t value) {
    words(reg)[lane] = static_cast<uint32_t>(value);
    if (reg.wide) words(reg.high())[lane] = static_cast<uint32_t>(value >> 32);
  }

  /// `reg` must be wide if T is.
  template <class T>
  Lanes<T> read(Reg reg) const {
    if constexpr (sizeof(T) == 4) {
      return std::bit_cast<Lanes<T>>(words(reg));
    } else {
      Lanes<T> values;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        if constexpr (sizeof(T) == 8)
          values[lane] = std::bit_cast<T>(words(reg)[lane] | uint64_t{words(reg.high())[lane]} << 32);
        else
          values[lane] = static_cast<T>(words(reg)[lane]);
      }
      return values;
    }
  }

  template <class T>
  void write(Reg reg, const Lanes<T>& values, LaneMask lanes) {
    if constexpr (sizeof(T) == 8) {
      Lanes<uint32_t> low;
      Lanes<uint32_t> high;
      for (int lane = 0; lane < kWarpSize; ++lane) {
        low[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(values[lane]));
        high[lane] = static_cast<uint32_t>(std::bit_cast<uint64_t>(values[lane]) >> 32);
      }
      write_words(reg, low, lanes);
      write_words(reg.high(), high, lanes);
    } else if constexpr (sizeof(T) == 4) {
      write_words(reg, std::bit_cast<Lanes<uint32_t>>(values), lanes);
    } else {
      Lanes<uint32_t> widened;
      for (int lane = 0; lane < kWarpSize; ++lane) widened[lane] = static_cast<std::make_unsigned_t<T>>(values[lane]);
      write_words(reg, widened, lanes);
    }
  }

  /// A predicate's slot holds 0 or 1.
  LaneMask lanes_where(Predicate predicate) const;
  void write_predicate(Reg reg, LaneMask value, LaneMask lanes);
  void fill(Reg reg, uint64_t value, LaneMask lanes);

 private:
  struct alignas(64) Slot {
    Lanes<uint32_t> words{};
  };

  void write_words(Reg reg, const Lanes<uint32_t>& values, LaneMask lanes) {
    if (lanes == kAllLanes)
      words(reg) = values;
    else
      write_some(reg, values, lanes);
  }
  void write_some(Reg reg, const Lanes<uint32_t>& values, LaneMask lanes);

  std::pmr::vector<Slot> slots_;
};

}  // namespace fmha::sim
