// `cp.async.bulk.tensor` and `cp.reduce.async.bulk.tensor`: TMA in tile mode.
#include <algorithm>
#include <cstring>
#include <iterator>

#include "sim/isa/bulk_copy.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/machine/tensor_map.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kSharedAlignment = 128;
/// A NaN in every float type when it repeats, and what an H100 fills with.
constexpr uint16_t kNanPattern = 0x7ff7;

using Coordinates = std::array<int64_t, TensorMap::kMaxRank>;

struct TensorCopy {
  Address shared;
  Address map;
  std::vector<Reg> coordinates;
  std::optional<BulkSignal> signal;  ///< of a load
  std::optional<Update> update;
  bool takes_four_rows = false;  ///< `.tile::gather4` and `.tile::scatter4`: a column, and then four rows

  size_t rank() const { return takes_four_rows ? 2 : coordinates.size(); }
};

TensorMap read_map(const TensorCopy& op, Warp& warp, int lane) {
  const Place place =
      locate(warp, Space::kGeneric, op.map.of(warp, lane), lane, sizeof(TensorMapBytes), alignof(TensorMapBytes));
  if (place.space != Space::kParam && place.space != Space::kGlobal)
    throw KernelFault(
        HazardKind::kBadDescriptor,
        "the tensor map is in {} memory. It must be in global or constant memory, or in a __grid_constant__ parameter",
        place.space == Space::kLocal ? "local" : "shared");
  TensorMapBytes bytes{};
  std::memcpy(&bytes, place.data, sizeof bytes);
  const TensorMap map = TensorMap::decode(bytes);
  if (const auto rule = map.broken_rule()) throw KernelFault(HazardKind::kBadDescriptor, "bad tensor map: {}", *rule);
  if (const auto feature = map.unmodelled_feature())
    throw KernelFault(HazardKind::kUnsupportedInstruction, "tensor maps with {} are not modelled", *feature);
  if (map.rank() != op.rank())
    throw KernelFault(HazardKind::kBadDescriptor, "a {}-dimensional copy is given a tensor map of {} dimensions",
                      op.rank(), map.rank());
  if (op.takes_four_rows && map.box[1] != 1)
    throw KernelFault(HazardKind::kBadDescriptor, "a gather or scatter needs a box of one row, not {}", map.box[1]);
  return map;
}

uint64_t rows_in_box(const TensorMap& map) {
  uint64_t rows = 1;
  for (size_t i = 1; i < map.rank(); ++i) rows *= map.extent(i);
  return rows;
}

/// A swizzled row takes the whole width of the swizzle, even if the box is narrower.
uint32_t row_pitch(const TensorMap& map) { return std::max(map.row_bytes(), map.swizzle_bytes()); }

BulkTile tile_of(const TensorMap& map) {
  return {value_type_of(map.element),
          {row_pitch(map), map.swizzle_bytes(), map.swizzle == TensorMapShape::Swizzle::k128BAtom32B, map.base,
           static_cast<uint32_t>(rows_in_box(map))}};
}

/// The address of element 0 of the tensor's row that the box's `row` lies on, if the tensor has it.
std::optional<uint64_t> row_address(const TensorMap& map, const Coordinates& corner, uint64_t row) {
  uint64_t address = map.base;
  for (size_t i = 1; i < map.rank(); ++i) {
    const uint64_t index = corner[i] + row % map.extent(i) * map.element_strides[i];
    if (index >= map.sizes[i]) return std::nullopt;
    address += index * map.strides_bytes[i - 1];
    row /= map.extent(i);
  }
  return address;
}

std::vector<BulkChunk> box_chunks(const TensorMap& map, const Coordinates& corner, const SharedPlace& shared) {
  const int64_t start = corner[0] * map.element_bits() / 8;
  if (start % ShadowMemory::kChunkBytes != 0)
    throw KernelFault(HazardKind::kMisaligned, "the box starts {} bytes into a row; that must be a multiple of {}",
                      start, ShadowMemory::kChunkBytes);
  const auto tensor_row_bytes = static_cast<int64_t>(map.sizes[0] * map.element_bits() / 8);

  std::vector<BulkChunk> chunks;
  const uint64_t rows = rows_in_box(map);
  const uint32_t row_bytes = map.row_bytes();
  const TileLayout layout = tile_of(map).layout;
  chunks.reserve(rows * row_bytes / ShadowMemory::kChunkBytes);
  const auto element_bits = static_cast<uint8_t>(map.is_padded() ? map.element_bits() : 8);
  const int64_t packed_bytes = BulkChunk{.element_bits = element_bits}.packed_bytes();
  for (uint32_t row = 0; row < rows; ++row) {
    const std::optional<uint64_t> address = row_address(map, corner, row);
    for (uint32_t column = 0; column < row_bytes; column += ShadowMemory::kChunkBytes) {
      const int64_t position = start + column / ShadowMemory::kChunkBytes * packed_bytes;
      const int64_t inside =
          address && position >= 0 ? std::clamp(tensor_row_bytes - position, int64_t{0}, packed_bytes) : 0;
      const uint32_t offset = layout.swizzle(shared.offset + row * layout.pitch_bytes + column);
      shared.cta->shared.require(offset, ShadowMemory::kChunkBytes, ShadowMemory::kChunkBytes);
      chunks.push_back({.shared_offset = offset,
                        .bytes = static_cast<uint32_t>(inside),
                        .global_address = address.value_or(0) + position,
                        .element_bits = element_bits,
                        .box_column = static_cast<uint8_t>(column / ShadowMemory::kChunkBytes)});
    }
  }
  return chunks;
}

std::vector<BulkChunk> chunks_of(const TensorCopy& op, const TensorMap& map, const Coordinates& corner,
                                 SharedPlace shared) {
  if (!op.takes_four_rows) return box_chunks(map, corner, shared);
  std::vector<BulkChunk> chunks;
  for (size_t row = 1; row < corner.size(); ++row, shared.offset += row_pitch(map))
    std::ranges::copy(box_chunks(map, {corner[0], corner[row]}, shared), std::back_inserter(chunks));
  return chunks;
}

Type reduced_type(const TensorMap& map) {
  constexpr std::array kNames{"u8", "u16", "u32", "s32", "u64", "s64", "f16", "f32", "f64", "bf16"};
  if (map.element <= TensorMapShape::Element::kU16)
    throw KernelFault(HazardKind::kBadDescriptor, "a tensor of 8- or 16-bit integers cannot be reduced into");
  if (map.element > TensorMapShape::Element::kBf16) return type_named("f32").value_or(kB32);
  return type_named(kNames[static_cast<size_t>(map.element)]).value_or(kB32);
}

void require_packed_rules(const TensorCopy& op, const TensorMap& map, int64_t first_column) {
  constexpr int64_t kPaddedBox = 128;
  if (op.update)
    throw KernelFault(HazardKind::kBadDescriptor, "a tensor of 4- or 6-bit elements cannot be reduced into");
  if (!op.signal && map.element == TensorMapShape::Element::kU4Padded)
    throw KernelFault(HazardKind::kBadDescriptor, "a map of padded 4-bit elements can only load");
  if (const int64_t step = map.is_padded() ? kPaddedBox : 2 * ShadowMemory::kChunkBytes; first_column % step != 0)
    throw KernelFault(HazardKind::kMisaligned,
                      "a box of these {}-bit elements starts at column {}; that must be a multiple of {}",
                      map.element_bits(), first_column, step);
}

/// An H100 faults here only if no page happens to lie under the base.
void require_base(const TensorMap& map, const GlobalMemory& memory) {
  if (memory.contains(map.base)) return;
  throw KernelFault(HazardKind::kOutOfBounds,
                    "a load whose box starts outside the tensor reads the map's base, and {} is in no buffer",
                    memory.name_of(map.base));
}

/// With bit 85 of its map set, Blackwell's TMA reads anywhere in the 128 KiB from the base in place of elements that
/// are out of range. The driver sets the bit by the map's sizes, which may be far more than its buffer has.
void check_reach(const TensorMap& map, const std::vector<BulkChunk>& chunks, Warp& warp) {
  const Grid& grid = warp.cluster.grid;
  if (!map.reaches_past_base || !grid.device.architecture().has_sm100_ptx) return;
  if (std::ranges::none_of(chunks, [](const BulkChunk& chunk) { return chunk.bytes == 0; })) return;
  const uint64_t mapped = grid.memory.bytes_from(map.base);
  if (mapped >= kTensorMapReachBytes) return;
  const bool is_padded = grid.memory.is_padded_on_card(map.base);
  const HazardClass type{HazardKind::kOutOfBounds, is_padded ? Harm::kDoubtful : Harm::kReal};
  warp.cluster.log.report(type, warp.actor(), std::nullopt, [&] {
    return fmt::format(
        "this box leaves its tensor, so TMA may read up to 128 KiB past the map's base {}, where the buffer has {} "
        "bytes. A card faults if no page is mapped there{}. Pad the buffer, or clear bit 85 of the map",
        grid.memory.name_of(map.base), mapped,
        is_padded ? ": fmha-bench's guard zones cover that, but another program's buffer may have none" : "");
  });
}

/// TMA may read a map in global memory until the copy is `done`, or until the warp waits for its bulk groups.
void log_map_read(Warp& warp, uint64_t address, Epoch done) {
  Cluster& cluster = warp.cluster;
  if (!warp.checks_hazards() || address_map::region_of(address) == address_map::kParamRegion) return;
  if (warp.map_reads.count++ == 0) warp.map_reads.agent = cluster.new_agent();
  cluster.global_accesses.add(address, sizeof(TensorMapBytes));
  cluster.global_accesses.close(
      {.actor = warp.actor(), .epoch = warp.map_reads, .or_epoch = done, .via = Via::kTensorMap, .is_async = true},
      warp.snapshot(), warp.cta.tensor_map_acquired(address, warp.clock));
}

void execute(const TensorCopy& op, Warp& warp) {
  for (const Reg coordinate : op.coordinates) check_defined(warp, {coordinate});
  for (const int lane : EachLane(warp.active())) {
    const TensorMap map = read_map(op, warp, lane);
    Coordinates corner{};
    for (size_t i = 0; i < op.coordinates.size(); ++i)
      corner[i] = static_cast<int32_t>(warp.registers.words(op.coordinates[i])[lane]);
    if (map.element_bits() < 8) require_packed_rules(op, map, corner[0]);
    const auto bytes = static_cast<uint32_t>(std::min<uint64_t>(rows_in_box(map) * map.row_bytes(), ~uint32_t{0}));
    const SharedPlace shared = locate_shared(warp, op.shared.space, op.shared.of(warp, lane), bytes, kSharedAlignment);

    Epoch done;
    if (op.signal) {
      std::vector<BulkChunk> chunks = chunks_of(op, map, corner, shared);
      if (chunks.front().bytes == 0) require_base(map, warp.cta.cluster.grid.memory);
      check_reach(map, chunks, warp);
      done = start_bulk_load(warp, lane, shared, *op.signal, std::move(chunks), map.fill_with_nan ? kNanPattern : 0,
                             tile_of(map));
    } else if (std::ranges::min(corner) < 0) {
      throw KernelFault(HazardKind::kOutOfBounds, "a tensor store cannot start at a negative coordinate");
    } else {
      const auto reduction = op.update ? std::optional(BulkReduction{*op.update, reduced_type(map)}) : std::nullopt;
      start_bulk_store(warp, chunks_of(op, map, corner, shared), reduction, tile_of(map));
    }
    log_map_read(warp, op.map.of(warp, lane), done);
  }
}

/// `[map, {x, y, ...}]`
void decode_tensor_operand(Decoder& decoder, size_t rank, TensorCopy& op) {
  const ptx::Operand& operand = decoder.take_operand();
  op.map = decoder.address(operand, Space::kGeneric);
  if (operand.items.size() != 2) throw Refusal("it needs a tensor map and coordinates");
  for (const ptx::Operand& item : items_of(operand.items[1], op.takes_four_rows ? Coordinates().size() : rank))
    op.coordinates.push_back(decoder.source(item, kB32));
}

template <bool kReduces>
void decode_tensor_copy(Decoder& decoder) {
  if (kReduces) decoder.order_among_clusters();
  const size_t rank = 1 + decoder.require_one_of({"1d", "2d", "3d", "4d", "5d"});
  TensorCopy op{.takes_four_rows = decoder.take_one_of({"tile", "tile::gather4", "tile::scatter4"}) > 0};
  if (const auto rest = decoder.take_prefixed("im2col")) throw Refusal("its .im2col{} is not modelled", *rest);
  if (op.takes_four_rows) decoder.require_feature(&ArchSpec::has_sm100_ptx);
  const Space to = decoder.take_space();
  const Space from = decoder.take_space();
  if (to == Space::kGlobal && from == Space::kShared) {
    decoder.require("bulk_group");
    if (kReduces) op.update = take_update(decoder);
    decode_tensor_operand(decoder, rank, op);
    op.shared = decoder.address(from);
  } else if (from == Space::kGlobal && !kReduces) {
    op.shared = decoder.address(to);
    decode_tensor_operand(decoder, rank, op);
    op.signal = decode_bulk_signal(decoder, to);
  } else {
    throw Refusal("it does not copy between these state spaces");
  }
  take_cache_hints(decoder);
  decoder.emit_op(std::move(op));
}

constexpr auto kTensorCopyForms = std::to_array<Form>({
    {"cp.async.bulk.tensor", decode_tensor_copy<false>, &ArchSpec::has_tma},
    {"cp.reduce.async.bulk.tensor", decode_tensor_copy<true>, &ArchSpec::has_tma},
});

}  // namespace

std::span<const Form> tensor_copy_forms() { return kTensorCopyForms; }

}  // namespace fmha::sim
