#include "sim/machine/addressing.hpp"

#include <optional>
#include <span>

namespace fmha::sim {
namespace {

using namespace address_map;

/// Local or parameter memory.
const std::byte* locate_in(std::span<const std::byte> memory, std::string_view name, uint64_t offset, uint32_t bytes,
                           uint32_t alignment) {
  if (offset > memory.size() || bytes > memory.size() - offset)
    throw KernelFault(HazardKind::kOutOfBounds, "{} bytes at offset {} of {}, which has {}", bytes,
                      static_cast<int64_t>(offset), name, memory.size());
  if (offset % alignment != 0)
    throw KernelFault(HazardKind::kMisaligned, "offset {} of {} must be aligned to {} bytes", offset, name, alignment);
  return memory.data() + offset;
}

Place locate_local(Warp& warp, uint64_t offset, int lane, uint32_t bytes, uint32_t alignment) {
  const size_t size = warp.cluster.grid.program.local_bytes;
  const auto memory = std::span(warp.local_memory).subspan(lane * size, size);
  return {Space::kLocal, locate_in(memory, "the thread's local memory", offset, bytes, alignment)};
}

void report_undefined(Cluster& cluster, Actor actor, uint32_t origin_pc, const std::function<std::string()>& use) {
  if (!cluster.grid.options.check_hazards) return;
  const bool from_memory = origin_pc != kNoPc;
  const auto origin = from_memory ? std::optional(Actor{origin_pc, actor.cta_rank, actor.warp}) : std::nullopt;
  cluster.log.report(
      HazardKind::kUninitialized, origin.value_or(actor), from_memory ? std::optional(actor) : std::nullopt, [&] {
        return from_memory ? fmt::format("this reads memory that nothing has written, and the data reaches {}", use())
                           : fmt::format("an accumulator that was never set reaches {} here", use());
      });
}

}  // namespace

std::byte* Place::writable() const {
  if (space == Space::kParam) throw KernelFault(HazardKind::kOutOfBounds, "a kernel's parameters cannot be written");
  return const_cast<std::byte*>(data);
}

Cta& cta_of_rank(Cluster& cluster, uint32_t rank) {
  if (rank >= cluster.ctas.size())
    throw KernelFault(HazardKind::kOutOfBounds, "the address names cluster rank {}, but the cluster has {} block(s)",
                      rank, cluster.ctas.size());
  return cluster.ctas[rank];
}

SharedPlace locate_shared(Warp& warp, Space space, uint64_t address, uint32_t bytes, uint32_t alignment) {
  if (space == Space::kGeneric && region_of(address) != kSharedRegion)
    throw KernelFault(HazardKind::kOutOfBounds, "this needs shared memory, but is given {}",
                      warp.cluster.grid.memory.name_of(address));
  const uint32_t rank = rank_of(static_cast<uint32_t>(address));
  const uint32_t offset = offset_of(static_cast<uint32_t>(address));
  Cta* cta = &warp.cta;
  if (rank != cta->rank && space != Space::kShared)
    cta = &cta_of_rank(warp.cluster, rank);
  else if (rank != cta->rank && rank != 0)
    throw KernelFault(HazardKind::kOutOfBounds,
                      "{:#x} is not in the block's own shared memory; another block's needs .shared::cluster", address);
  cta->shared.require(offset, bytes, alignment);
  return {cta, offset};
}

std::byte* locate_global(Cluster& cluster, uint64_t address, uint64_t bytes, uint32_t alignment) {
  std::byte* data = cluster.grid.memory.locate(address, bytes);
  if ((address & (alignment - 1)) != 0)
    throw KernelFault(HazardKind::kMisaligned, "global memory at {} must be aligned to {} bytes",
                      cluster.grid.memory.name_of(address), alignment);
  return data;
}

Place locate(Warp& warp, Space space, uint64_t address, int lane, uint32_t bytes, uint32_t alignment) {
  // The address of a function's parameter is generic, and compilers use it as a local one.
  if (space == Space::kLocal && region_of(address) == kLocalRegion) space = Space::kGeneric;
  if (space == Space::kLocal) return locate_local(warp, address, lane, bytes, alignment);

  if (space == Space::kParam) address = widen_param_address(address);
  const uint64_t region = space == Space::kGeneric || space == Space::kParam ? region_of(address) : kFirstBufferRegion;
  if (space == Space::kShared || space == Space::kSharedCluster || region == kSharedRegion) {
    const SharedPlace shared = locate_shared(warp, space, address, bytes, alignment);
    return {Space::kShared, shared.cta->shared.at(shared.offset), shared};
  }
  if (region == kLocalRegion) return locate_local(warp, address - kLocalBase, lane, bytes, alignment);
  if (region == kParamRegion)
    return {Space::kParam,
            locate_in(warp.cluster.grid.parameters, "the parameters", address - kParamBase, bytes, alignment)};
  return {Space::kGlobal, locate_global(warp.cluster, address, bytes, alignment)};
}

void check_defined(Warp& warp, const Address& address) {
  if ((warp.shadow.taint(address.base).any() & warp.active()) != 0)
    report_undefined(warp.cluster, warp.actor(), warp.shadow.origin_pc(address.base), [] { return "an address"; });
}

void check_output(Cluster& cluster, Actor actor, Undefined data, uint64_t address) {
  if (data.bytes != 0)
    report_undefined(cluster, actor, data.origin_pc,
                     [&] { return "global memory at " + cluster.grid.memory.name_of(address); });
}

}  // namespace fmha::sim
