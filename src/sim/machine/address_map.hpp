#pragma once

#include <cstdint>

/// Where the state spaces lie among generic addresses. Every buffer has a vast region to itself and starts in the
/// middle of it, so a stray address still says which buffer it strayed from.
namespace fmha::sim::address_map {

inline constexpr int kRegionBits = 38;
inline constexpr uint64_t kSharedRegion = 1;
inline constexpr uint64_t kLocalRegion = 2;
inline constexpr uint64_t kParamRegion = 3;
inline constexpr uint64_t kFirstBufferRegion = 4;
/// Linux puts a process's own memory here. Buffers skip these regions, so a host pointer is never taken for one.
inline constexpr uint64_t kFirstHostRegion = 256;
inline constexpr uint64_t kEndOfHostRegions = 1024;

constexpr uint64_t region_of(uint64_t address) { return address >> kRegionBits; }
constexpr uint64_t base_of(uint64_t region) { return (region << kRegionBits) + (uint64_t{1} << (kRegionBits - 1)); }

inline constexpr uint64_t kSharedBase = base_of(kSharedRegion);
inline constexpr uint64_t kLocalBase = base_of(kLocalRegion);
inline constexpr uint64_t kParamBase = base_of(kParamRegion);

/// A parameter's address is generic, unless a kernel has kept it in 32 bits, which leaves its offset.
constexpr uint64_t widen_param_address(uint64_t address) { return address >> 32 == 0 ? kParamBase + address : address; }

/// A shared address is the CTA's rank in its cluster above an offset, as on a GPU: kernels compute with both.
inline constexpr int kRankShift = 24;
constexpr uint32_t shared_address(uint32_t rank, uint32_t offset) { return rank << kRankShift | offset; }
constexpr uint32_t rank_of(uint32_t shared) { return shared >> kRankShift; }
constexpr uint32_t offset_of(uint32_t shared) { return shared & ((1U << kRankShift) - 1); }

/// The system keeps the start of a CTA's shared memory.
inline constexpr uint32_t kReservedSharedBytes = 1024;

}  // namespace fmha::sim::address_map
