#pragma once

#include "sim/decode/decoder.hpp"
#include "sim/machine/cluster.hpp"

/// What the tcgen05 families share.
namespace fmha::sim {

/// `.cta_group::1` or `::2`
int take_cta_group(Decoder& decoder);

/// The CTAs that an instruction of this group size works on: the warp's own, or its pair, the even rank first.
std::vector<Cta*> ctas_of_group(Warp& warp, int cta_group);

/// `[taddr]`, which is in no state space.
Address take_tmem_address(Decoder& decoder);

/// `tcgen05.shift`, on the 8 columns from `column` on. In each quarter, every lane but the last takes the next one's
/// cell.
void shift_rows_down(Warp& warp, int cta_group, uint32_t column);

}  // namespace fmha::sim
