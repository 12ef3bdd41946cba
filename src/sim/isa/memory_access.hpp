#pragma once

#include <cstdint>
#include <functional>

#include "sim/decode/decoder.hpp"
#include "sim/machine/addressing.hpp"

/// What the families that reach memory share.
namespace fmha::sim {

/// `.cta`, `.cluster`, `.gpu` or `.sys`
Scope take_scope(Decoder& decoder, Scope by_default);
/// Takes the cache modifiers and, after the other operands, the cache policy.
void take_cache_hints(Decoder& decoder);

/// The release half of a tensor map's proxy fence.
void release_tensor_maps(Warp& warp, Scope scope);

/// The mbarrier at an address, for the instruction in hand.
struct BarrierPlace {
  SharedPlace place;
  Mbarrier* barrier = nullptr;
};
BarrierPlace locate_mbarrier(Warp& warp, Space space, uint64_t address);
/// Throws KernelFault unless a copy's barrier is in the CTA that it writes to.
void require_same_cta(const SharedPlace& destination, const BarrierPlace& signal);

/// Calls `body(address, lanes)` once for each address that active lanes name.
template <class Body>
void for_each_address(const Warp& warp, const Address& operand, const Body& body) {
  for (LaneMask left = warp.active(); left != 0;) {
    const uint64_t address = operand.of(warp, first_lane(left));
    LaneMask lanes = 0;
    for (const int lane : EachLane(left)) lanes |= operand.of(warp, lane) == address ? lane_bit(lane) : 0;
    body(address, lanes);
    left &= ~lanes;
  }
}

/// A copy that reports its bytes to an mbarrier, at a time that the schedule picks. `copy(access)` moves them.
void start_counted_copy(Warp& warp, const BarrierPlace& signal, uint32_t bytes, Route route,
                        std::function<void(const Access&)> copy);

}  // namespace fmha::sim
