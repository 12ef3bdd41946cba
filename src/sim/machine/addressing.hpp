#pragma once

#include <cstddef>
#include <cstdint>

#include "sim/machine/address.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {

/// A checked range of some CTA's shared memory.
struct SharedPlace {
  Cta* cta = nullptr;
  uint32_t offset = 0;
};

/// A checked range of any memory.
struct Place {
  Space space = Space::kGlobal;  ///< global, shared, local or param
  const std::byte* data = nullptr;
  SharedPlace shared;

  /// Throws KernelFault for a kernel parameter.
  std::byte* writable() const;
};

/// These throw KernelFault for a range that is outside its memory or misaligned.
Place locate(Warp& warp, Space space, uint64_t address, int lane, uint32_t bytes, uint32_t alignment);
SharedPlace locate_shared(Warp& warp, Space space, uint64_t address, uint32_t bytes, uint32_t alignment);
std::byte* locate_global(Cluster& cluster, uint64_t address, uint64_t bytes, uint32_t alignment);

/// The CTA with this rank. Throws KernelFault if the cluster is smaller.
Cta& cta_of_rank(Cluster& cluster, uint32_t rank);

/// Reports an address that was computed from undefined data.
void check_defined(Warp& warp, const Address& address);
/// Reports undefined data that leaves for global memory.
void check_output(Cluster& cluster, Actor actor, Undefined data, uint64_t address);

}  // namespace fmha::sim
