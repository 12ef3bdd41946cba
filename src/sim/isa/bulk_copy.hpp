#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sim/isa/atomic.hpp"
#include "sim/isa/memory_access.hpp"
#include "sim/provenance/tile_layout.hpp"
#include "sim/provenance/value_type.hpp"

/// What plain and tensor bulk copies share. Either kind becomes a list of 16-byte chunks.
namespace fmha::sim {

struct BulkChunk {
  uint32_t shared_offset = 0;
  uint32_t bytes = ShadowMemory::kChunkBytes;  ///< that lie inside the tensor; a load fills the rest
  uint64_t global_address = 0;
  uint16_t stored_bytes = 0xffff;  ///< a bit for each byte that a store writes: `.cp_mask`
  uint8_t element_bits = 8;        ///< 4 or 6 where the chunk is 16 such elements, padded in shared memory
  uint8_t box_column = 0;          ///< its place in its row of a box

  /// What the whole chunk takes in global memory, and counts for on an mbarrier.
  uint32_t packed_bytes() const { return ShadowMemory::kChunkBytes * element_bits / 8; }
};

/// What a tensor map says of the chunks. A plain copy knows nothing of them.
struct BulkTile {
  ValueType type = ValueType::kUnknown;
  TileLayout layout;
};

/// The operands of a load after its source.
struct BulkSignal {
  Address barrier;
  bool may_signal_peer = false;  ///< `.cta_group::2`
  std::optional<Reg> multicast;  ///< a mask of cluster ranks
};
BulkSignal decode_bulk_signal(Decoder& decoder, Space space);

/// `fill` repeats over the bytes outside a tensor. Returns the epoch in which the load completes.
Epoch start_bulk_load(Warp& warp, int lane, const SharedPlace& to, const BulkSignal& signal,
                      std::vector<BulkChunk> chunks, uint16_t fill, const BulkTile& tile = {});

struct BulkReduction {
  Update update;
  Type type;
};
void start_bulk_store(Warp& warp, std::vector<BulkChunk> chunks, std::optional<BulkReduction> reduction,
                      const BulkTile& tile = {});

}  // namespace fmha::sim
