#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/hazards/hazard.hpp"
#include "sim/machine/lanes.hpp"

/// Which instruction put a value where it is.
namespace fmha::sim {

class Cta;
class Warp;

struct LastWrite {
  Actor actor;
  std::string_view type;  ///< "f32", "bf16"; empty if it is not known
  bool by_copy = false;   ///< from global memory
};

/// Of the 16 bytes around `offset`, which is swizzled already. Absent if nothing has written them.
std::optional<LastWrite> last_shared_write(const Cta& cta, uint32_t offset);
/// Of a column in the band of 16 lanes around `lane`.
std::optional<LastWrite> last_tmem_write(const Cta& cta, uint32_t lane, uint32_t column);
/// The pc of the instruction that computed or loaded a source register of the MMA in hand, past moves and shuffles.
std::optional<uint32_t> maker_of_operand(const Warp& warp, Reg reg);

}  // namespace fmha::sim
