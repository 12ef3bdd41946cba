// `ld`, `st` and `st.async`.
#include <cstring>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/isa/thread_access.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kWidestBytes = 32;
using Bytes = std::array<std::byte, kWidestBytes + sizeof(uint64_t)>;  ///< any element can be copied as 8 bytes

struct Transfer {
  Type type;
  Ordering ordering;
  Address address;
  std::vector<Reg> values;

  uint32_t bytes() const { return type.bytes() * static_cast<uint32_t>(values.size()); }
};

struct Load : Transfer {};
struct Store : Transfer {};
struct AsyncStore : Transfer {
  Address barrier;
};

void execute(const Load& op, Warp& warp) {
  check_defined(warp, op.address);
  ThreadAccess access(warp, ThreadAccess::Role::kLoad, op.ordering, op.address, op.bytes());
  Bytes data{};
  for (const int lane : EachLane(warp.active())) {
    const uint64_t address = op.address.of(warp, lane);
    const Place place = locate(warp, op.address.space, address, lane, op.bytes(), op.bytes());
    Undefined undefined = access.load(place, address, lane, data.data());
    const std::byte* element = data.data();
    for (const Reg value : op.values) {
      uint64_t bits = 0;
      std::memcpy(&bits, element, sizeof bits);
      warp.registers.set(value, lane, extend(bits, op.type));
      if (op.ordering.is_strong()) warp.spin_watch.note(address, bits);
      if (undefined.bytes != 0) warp.shadow.mark_loaded(value, lane, op.type.bytes(), undefined);
      undefined.bytes >>= op.type.bytes();
      element += op.type.bytes();
    }
  }
  access.finish();
  if (op.ordering.is_strong()) warp.end_poll();
}

Undefined gather(const Transfer& op, const Warp& warp, int lane, Bytes& data) {
  Undefined undefined;
  uint32_t offset = 0;
  for (const Reg value : op.values) {
    const uint64_t bits = warp.registers.get(value, lane);
    std::memcpy(data.data() + offset, &bits, sizeof bits);
    if (has_lane(warp.shadow.taint(value).any(), lane)) {
      const Undefined part = warp.shadow.stored(value, lane, op.type.bytes());
      undefined = {undefined.bytes | part.bytes << offset, part.origin_pc};
    }
    offset += op.type.bytes();
  }
  return undefined;
}

void execute(const Store& op, Warp& warp) {
  check_defined(warp, op.address);
  ThreadAccess access(warp, ThreadAccess::Role::kStore, op.ordering, op.address, op.bytes());
  Bytes data;
  for (const int lane : EachLane(warp.active())) {
    const uint64_t address = op.address.of(warp, lane);
    const Place place = locate(warp, op.address.space, address, lane, op.bytes(), op.bytes());
    const Undefined undefined = gather(op, warp, lane, data);
    access.store(place, address, lane, data.data(), undefined);
  }
  access.finish();
}

/// The lanes that signal one barrier complete together.
void execute(const AsyncStore& op, Warp& warp) {
  struct Piece {
    SharedPlace place;
    Bytes data;
    Undefined undefined;
  };
  for_each_address(warp, op.barrier, [&](uint64_t barrier, LaneMask lanes) {
    const BarrierPlace signal = locate_mbarrier(warp, op.barrier.space, barrier);
    std::vector<Piece> pieces;
    for (const int lane : EachLane(lanes)) {
      Piece& piece = pieces.emplace_back();
      piece.place = locate_shared(warp, op.address.space, op.address.of(warp, lane), op.bytes(), op.bytes());
      piece.undefined = gather(op, warp, lane, piece.data);
      require_same_cta(piece.place, signal);
    }
    const auto bytes = static_cast<uint32_t>(op.bytes() * pieces.size());
    warp.emit(MemoryWrite{{Memory::kShared, bytes}});
    start_counted_copy(warp, signal, bytes, Route::kAsyncCopy, [&op, pieces = std::move(pieces)](const Access& access) {
      for (const Piece& piece : pieces)
        piece.place.cta->shared.store(piece.place.offset, piece.data.data(), op.bytes(), access, piece.undefined);
    });
  });
}

/// The type, and how many values of it move.
std::pair<Type, size_t> take_shape(Decoder& decoder, Space space) {
  const Type type = decoder.take_type();
  const size_t count = decoder.take_vector_length();
  if (type.bits < 8 || (type == kB128 && count > 1) ||
      type.bytes() * count > (space == Space::kGlobal ? kWidestBytes : ShadowMemory::kChunkBytes))
    throw Refusal("it is not modelled for {} values of .{}", count, type.name);
  return {type, count};
}

/// A `.b128` moves as two `.b64`.
Type element_of(const Type& type) { return type == kB128 ? kB64 : type; }

void decode_ld(Decoder& decoder) {
  const Space space = decoder.take_space();
  const auto [type, count] = take_shape(decoder, space);
  Load op{{.type = element_of(type), .ordering = take_ordering(decoder), .values = decoder.destinations(type, count)}};
  op.address = decoder.address(space);
  if (op.ordering.is_strong()) decoder.order_if_global(op.address.space);
  take_cache_hints(decoder);
  decoder.emit_op(std::move(op));
}

Transfer decode_stored(Decoder& decoder) {
  const Space space = decoder.take_space();
  const auto [type, count] = take_shape(decoder, space);
  return {element_of(type), take_ordering(decoder), decoder.address(space), decoder.sources(type, count)};
}

void decode_st(Decoder& decoder) {
  Store op{decode_stored(decoder)};
  if (op.ordering.is_strong()) decoder.order_if_global(op.address.space);
  decoder.emit_op(std::move(op));
  take_cache_hints(decoder);
}

void decode_st_async(Decoder& decoder) {
  decoder.require("mbarrier::complete_tx::bytes");
  AsyncStore op{decode_stored(decoder)};
  if (op.address.space == Space::kGlobal) throw Refusal("its .global is not modelled");
  op.barrier = decoder.address(op.address.space);
  decoder.emit_op(std::move(op));
}

/// `st.bulk`, which fills shared memory with zeros.
void decode_st_bulk(Decoder& decoder) {
  constexpr uint32_t kUnitBytes = 8;
  decoder.take("weak");
  const Address address = decoder.address(decoder.take_space());
  const Reg size = decoder.loose_source(decoder.take_operand(), kB32);
  if (decoder.immediate() != 0) throw Refusal("it can store only zeros");
  decoder.emit([=](Warp& warp) {
    check_defined(warp, address);
    for (const int lane : EachLane(warp.active())) {
      const auto bytes = static_cast<uint32_t>(std::min<uint64_t>(warp.registers.get(size, lane), ~(kUnitBytes - 1)));
      if (bytes % kUnitBytes != 0)
        throw KernelFault(HazardKind::kMisaligned, "an st.bulk of {} bytes; it must be a multiple of {}", bytes,
                          kUnitBytes);
      const SharedPlace to = locate_shared(warp, address.space, address.of(warp, lane), bytes, kUnitBytes);
      const uint64_t zeros = 0;
      for (uint32_t i = 0; i < bytes; i += kUnitBytes)
        to.cta->shared.store(to.offset + i, &zeros, kUnitBytes, warp.access());
      warp.emit(MemoryWrite{{Memory::kShared, bytes}});
    }
  });
}

constexpr auto kLoadStoreForms = std::to_array<Form>({
    {"ld", decode_ld},
    {"ldu", decode_ld},
    {"st", decode_st},
    {"st.bulk", decode_st_bulk, &ArchSpec::has_sm100_ptx},
    {"st.async", decode_st_async, &ArchSpec::has_clusters},
});

}  // namespace

std::span<const Form> load_store_forms() { return kLoadStoreForms; }

}  // namespace fmha::sim
