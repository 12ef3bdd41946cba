// `cp.async.bulk` and `cp.reduce.async.bulk`.
#include "sim/isa/bulk_copy.hpp"

#include <cstring>
#include <memory>
#include <utility>

#include "sim/isa/instruction_set.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

std::byte* global_part(Cluster& cluster, const BulkChunk& chunk) {
  return cluster.grid.memory.locate(chunk.global_address, chunk.bytes);
}

MemoryAccess global_access(const std::vector<BulkChunk>& chunks) {
  MemoryAccess access{Memory::kGlobal, 0};
  for (const BulkChunk& chunk : chunks) {
    if (access.bytes == 0) access.global_address = chunk.global_address;
    access.bytes += chunk.bytes;
  }
  return access;
}

void log_chunks(Warp& warp, const std::vector<BulkChunk>& chunks, Epoch epoch, Via via, bool is_write) {
  if (!warp.checks_hazards()) return;
  AccessLog& log = warp.cluster.global_accesses;
  for (size_t i = 0; i < chunks.size();) {
    const BulkChunk& first = chunks[i++];
    uint64_t bytes = first.bytes;
    const bool has_value = is_write && via == Via::kBulk;
    for (; !has_value && i < chunks.size() && chunks[i].global_address == first.global_address + bytes; ++i)
      bytes += chunks[i].bytes;
    const std::byte* value = has_value ? warp.cta.shared.at(first.shared_offset) : nullptr;
    if (first.stored_bytes == BulkChunk().stored_bytes)
      log.add(first.global_address, bytes, value);
    else
      for (const int byte : EachLane(first.stored_bytes)) log.add(first.global_address + byte, 1, value + byte);
  }
  log.close({.actor = warp.actor(), .epoch = epoch, .via = via, .is_write = is_write, .is_async = true},
            warp.snapshot());
}

void load_chunks(Cta& cta, const std::vector<BulkChunk>& chunks, uint16_t fill, const BulkTile& tile,
                 const Access& access) {
  const CellTag tag = cta.cells->begin_copy(access.actor, tile.type, tile.layout);
  for (const BulkChunk& chunk : chunks) {
    std::array<uint16_t, ShadowMemory::kChunkBytes / 2> data;
    if (chunk.bytes == ShadowMemory::kChunkBytes) {
      std::memcpy(data.data(), global_part(cta.cluster, chunk), ShadowMemory::kChunkBytes);
    } else {
      data.fill(fill);
      if (chunk.bytes > 0) std::memcpy(data.data(), global_part(cta.cluster, chunk), chunk.bytes);
    }
    const Undefined padding{0xffffU >> chunk.packed_bytes() << chunk.packed_bytes(), access.actor.pc};
    cta.shared.store_unrecorded(chunk.shared_offset, data.data(), ShadowMemory::kChunkBytes, access, padding);
    cta.cells->store_copied(tag, chunk.shared_offset, chunk.box_column, chunk.bytes > 0 ? chunk.global_address : 0);
  }
}

/// `.b6p2x16`: a store takes each 6-bit element from the low bits of a byte.
void pack_six_bit_elements(std::byte* to, const std::byte* from) {
  for (uint32_t group = 0; group < ShadowMemory::kChunkBytes / 4; ++group) {
    uint32_t bits = 0;
    for (uint32_t i = 0; i < 4; ++i) bits |= (std::to_integer<uint32_t>(from[4 * group + i]) & 0x3f) << 6 * i;
    std::memcpy(to + 3 * group, &bits, 3);
  }
}

void store_chunk(Cta& cta, const BulkChunk& chunk, const std::optional<BulkReduction>& reduction) {
  std::byte* to = global_part(cta.cluster, chunk);
  const std::byte* from = cta.shared.at(chunk.shared_offset);
  const size_t bytes = chunk.bytes;
  if (chunk.element_bits == 6) return pack_six_bit_elements(to, from);
  if (chunk.stored_bytes != BulkChunk().stored_bytes) {
    for (const int byte : EachLane(chunk.stored_bytes)) to[byte] = from[byte];
    return;
  }
  if (!reduction) {
    std::memcpy(to, from, bytes);
    return;
  }
  for (size_t i = 0; i < bytes; i += reduction->type.bytes()) {
    uint64_t operand = 0;
    std::memcpy(&operand, from + i, reduction->type.bytes());
    update_global(to + i, reduction->type, reduction->update, operand);
  }
}

struct BulkCopy {
  Address to;
  Address from;
  Reg bytes;
  BulkSignal signal;
  std::optional<BulkReduction> reduction;
  std::optional<Reg> byte_mask;

  uint32_t checked_bytes(const Warp& warp, int lane) const {
    const uint32_t count = warp.registers.words(bytes)[lane];
    if (count % ShadowMemory::kChunkBytes != 0)
      throw KernelFault(HazardKind::kMisaligned, "a bulk copy of {} bytes; it must be a multiple of {}", count,
                        ShadowMemory::kChunkBytes);
    return count;
  }
};

std::vector<BulkChunk> linear_chunks(Warp& warp, uint32_t shared_offset, uint64_t global_address, uint32_t bytes) {
  if (bytes > 0) locate_global(warp.cluster, global_address, bytes, ShadowMemory::kChunkBytes);
  std::vector<BulkChunk> chunks;
  for (uint32_t i = 0; i < bytes; i += ShadowMemory::kChunkBytes)
    chunks.push_back({.shared_offset = shared_offset + i, .global_address = global_address + i});
  return chunks;
}

void copy_between_ctas(Warp& warp, const SharedPlace& to, const SharedPlace& from, const BarrierPlace& signal,
                       uint32_t bytes) {
  require_same_cta(to, signal);
  warp.emit(MemoryRead{{Memory::kShared, bytes}});
  warp.emit(MemoryWrite{{Memory::kShared, bytes}});
  start_counted_copy(warp, signal, bytes, Route::kAsyncProxy, [=](const Access& access) {
    for (uint32_t i = 0; i < bytes; i += ShadowMemory::kChunkBytes) {
      std::array<std::byte, ShadowMemory::kChunkBytes> data;
      const Undefined undefined =
          from.cta->shared.load(from.offset + i, data.data(), ShadowMemory::kChunkBytes, access);
      to.cta->shared.store(to.offset + i, data.data(), ShadowMemory::kChunkBytes, access, undefined);
    }
  });
}

void execute(const BulkCopy& op, Warp& warp) {
  check_defined(warp, op.to);
  check_defined(warp, op.from);
  for (const int lane : EachLane(warp.active())) {
    const uint32_t bytes = op.checked_bytes(warp, lane);
    const auto shared = [&](const Address& address) {
      return locate_shared(warp, address.space, address.of(warp, lane), bytes, ShadowMemory::kChunkBytes);
    };
    if (op.to.space == Space::kGlobal) {
      std::vector<BulkChunk> chunks = linear_chunks(warp, shared(op.from).offset, op.to.of(warp, lane), bytes);
      if (op.byte_mask)
        for (BulkChunk& chunk : chunks)
          chunk.stored_bytes = static_cast<uint16_t>(warp.registers.get(*op.byte_mask, lane));
      start_bulk_store(warp, std::move(chunks), op.reduction);
    } else if (op.from.space == Space::kGlobal) {
      const SharedPlace to = shared(op.to);
      start_bulk_load(warp, lane, to, op.signal, linear_chunks(warp, to.offset, op.from.of(warp, lane), bytes), 0);
    } else {
      const BarrierPlace signal = locate_mbarrier(warp, op.signal.barrier.space, op.signal.barrier.of(warp, lane));
      copy_between_ctas(warp, shared(op.to), shared(op.from), signal, bytes);
    }
  }
}

template <bool kReduces>
void decode_bulk_copy(Decoder& decoder) {
  BulkCopy op{decoder.address(decoder.take_space()), decoder.address(decoder.take_space()), decoder.source(kB32)};
  if (op.to.space == Space::kGlobal || kReduces)
    decoder.require("bulk_group");
  else
    op.signal = decode_bulk_signal(decoder, op.to.space);
  if (kReduces) {
    decoder.take("noftz");
    decoder.order_among_clusters();
    op.reduction = {take_update(decoder), decoder.take_type()};
    if (op.to.space != Space::kGlobal || op.reduction->type.bits < 16 || op.reduction->type.bits > 64)
      throw Refusal("it is modelled only for 16 to 64 bits in global memory");
  }
  take_cache_hints(decoder);
  if (!kReduces && op.to.space == Space::kGlobal && decoder.take("cp_mask")) {
    decoder.require_feature(&ArchSpec::has_sm100_ptx);
    op.byte_mask = decoder.source(kB16);
  }
  decoder.emit_op(op);
}

constexpr auto kBulkCopyForms = std::to_array<Form>({
    {"cp.async.bulk", decode_bulk_copy<false>, &ArchSpec::has_tma},
    {"cp.reduce.async.bulk", decode_bulk_copy<true>, &ArchSpec::has_tma},
    {"cp.async.bulk.prefetch", [](Decoder& d) { d.emit_nothing(); }, &ArchSpec::has_tma},
});

}  // namespace

std::span<const Form> bulk_copy_forms() { return kBulkCopyForms; }

BulkSignal decode_bulk_signal(Decoder& decoder, Space space) {
  decoder.require("mbarrier::complete_tx::bytes");
  const bool may_signal_peer = decoder.take_one_of({"cta_group::1", "cta_group::2"}) == 1;
  if (may_signal_peer) decoder.require_feature(&ArchSpec::has_tensor_memory);
  BulkSignal signal{decoder.address(may_signal_peer ? Space::kSharedCluster : space), may_signal_peer};
  if (decoder.take("multicast::cluster")) signal.multicast = decoder.source(kB16);
  return signal;
}

/// A multicast writes to the same offset, and signals the barrier at the same offset, in each CTA of its mask.
/// With `.cta_group::2` the barrier is in that CTA of each pair whose parity the barrier's address has.
Epoch start_bulk_load(Warp& warp, int lane, const SharedPlace& to, const BulkSignal& signal,
                      std::vector<BulkChunk> chunks, uint16_t fill, const BulkTile& tile) {
  const uint64_t barrier_address = signal.barrier.of(warp, lane);
  const SharedPlace barrier =
      locate_shared(warp, signal.barrier.space, barrier_address, Mbarrier::kBytes, Mbarrier::kBytes);
  const bool is_in_peer = signal.may_signal_peer && barrier.cta->rank == (to.cta->rank ^ 1);
  if (!signal.multicast && !is_in_peer) require_same_cta(to, {barrier});
  const uint32_t ranks = signal.multicast ? warp.registers.words(*signal.multicast)[lane] & 0xffff : 1U << to.cta->rank;

  const auto bytes = static_cast<uint32_t>(chunks.empty() ? 0 : chunks.size() * chunks.front().packed_bytes());
  warp.emit(MemoryRead{global_access(chunks)});
  warp.emit(BulkCopied{chunks, static_cast<uint16_t>(ranks)});
  const auto list = std::make_shared<const std::vector<BulkChunk>>(std::move(chunks));
  Epoch done;  // for the warp's own CTA, if that is among them
  for (const int rank : EachLane(ranks)) {
    Cta& cta = cta_of_rank(warp.cluster, rank);
    Cta& signalled = signal.may_signal_peer ? cta_of_rank(warp.cluster, (rank & ~1) | (barrier.cta->rank & 1)) : cta;
    Mbarrier& counter = signalled.mbarrier_at(barrier.offset, warp.access());
    if (done.count == 0 || &cta == &warp.cta) done = counter.copy_epoch();
    warp.emit(MemoryWrite{{Memory::kShared, bytes}});
    start_counted_copy(warp, {{&signalled, barrier.offset}, &counter}, bytes, Route::kAsyncProxy,
                       [&cta, list, fill, tile](const Access& access) { load_chunks(cta, *list, fill, tile, access); });
  }
  log_chunks(warp, *list, done, Via::kBulk, false);
  return done;
}

/// The read is checked for races now, as it may happen at any time from here to the wait.
void start_bulk_store(Warp& warp, std::vector<BulkChunk> chunks, std::optional<BulkReduction> reduction,
                      const BulkTile& tile) {
  std::erase_if(chunks, [](const BulkChunk& chunk) { return chunk.bytes == 0; });
  if (!chunks.empty()) warp.cta.operand_checks->read_for_store(warp.actor(), chunks.front().shared_offset, tile.layout);
  warp.signal();
  warp.tick();
  const Access access{&warp.clock, warp.bulk_stores.next_epoch(), warp.actor(), Route::kAsyncProxy};
  for (BulkChunk& chunk : chunks) {
    Undefined undefined =
        warp.cta.shared.shadow.read(chunk.shared_offset, chunk.bytes * 8 / chunk.element_bits, access);
    undefined.bytes &= chunk.stored_bytes;
    check_output(warp.cluster, warp.actor(), undefined, chunk.global_address);
    warp.cta.cells->load(chunk.shared_offset, ShadowMemory::kChunkBytes, warp.actor());
    chunk.bytes = chunk.packed_bytes();  // an H100 stores all of a chunk, even where the tensor's row ends inside it
    global_part(warp.cluster, chunk);
    warp.emit(GlobalStoring{.address = chunk.global_address,
                            .bytes = chunk.bytes,
                            .data = warp.cta.shared.at(chunk.shared_offset),
                            .shared_offset = chunk.shared_offset});
  }
  if (!warp.bulk_writes) warp.bulk_writes = warp.cluster.new_agent();
  log_chunks(warp, chunks, {*warp.bulk_writes, access.epoch.count}, reduction ? Via::kBulkReduce : Via::kBulk, true);
  const MemoryAccess written = global_access(chunks);
  const int64_t bytes = written.bytes;
  warp.emit(MemoryRead{{Memory::kShared, bytes}});
  warp.emit(MemoryWrite{written});
  warp.emit(BulkCopied{chunks});

  const uint64_t done_time = warp.clock.time + copy_ticks(bytes);
  warp.emit(CopyStarted{{warp.clock.time, done_time}});
  if (reduction)  // now, while the cluster has its turn
    for (const BulkChunk& chunk : std::exchange(chunks, {})) store_chunk(warp.cta, chunk, reduction);
  warp.bulk_stores.push(warp.actor(), done_time, [&cta = warp.cta, chunks = std::move(chunks)] {
    for (const BulkChunk& chunk : chunks) store_chunk(cta, chunk, std::nullopt);
  });
}

}  // namespace fmha::sim
