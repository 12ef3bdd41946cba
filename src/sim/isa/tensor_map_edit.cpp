// `tensormap.replace` and `tensormap.cp_fenceproxy`, with which a kernel builds a tensor map of its own.
#include <algorithm>
#include <cstddef>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/thread_access.hpp"
#include "sim/machine/tensor_map.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kMapBytes = sizeof(TensorMapBytes);

struct NamedField {
  std::string_view name;
  TensorMap::Field field;
  uint64_t count = 0;  ///< of an array
};

constexpr auto kMapFields = std::to_array<NamedField>({
    {"global_address", TensorMap::Field::kAddress},
    {"rank", TensorMap::Field::kLastDimension},
    {"box_dim", TensorMap::Field::kBox, TensorMap::kMaxRank},
    {"global_dim", TensorMap::Field::kSize, TensorMap::kMaxRank},
    {"global_stride", TensorMap::Field::kStride, TensorMap::kMaxRank - 1},
    {"element_stride", TensorMap::Field::kElementStride, TensorMap::kMaxRank},
    {"elemtype", TensorMap::Field::kElement},
    {"interleave_layout", TensorMap::Field::kInterleave},
    {"swizzle_mode", TensorMap::Field::kSwizzle},
    {"swizzle_atomicity", TensorMap::Field::kSwizzleAtom},
    {"fill_mode", TensorMap::Field::kFill},
});

/// ptxas turns the instruction into plain loads and stores of the words that hold the field.
void replace_field(Warp& warp, const Address& map, int lane, const NamedField& field, size_t ordinal, uint64_t value) {
  constexpr uint32_t kWordBytes = 4;
  const uint64_t address = map.of(warp, lane);
  const std::byte* old = locate(warp, map.space, address, lane, kMapBytes, alignof(TensorMapBytes)).data;
  TensorMapBytes edited{};
  std::copy_n(old, kMapBytes, edited.bytes.begin());
  if (!TensorMap::replace(edited, field.field, ordinal, value))
    throw KernelFault(HazardKind::kBadDescriptor, "bad tensor map: its {} cannot be {}", field.name, value);
  for (uint32_t at = 0; at < kMapBytes; at += kWordBytes) {
    if (std::equal(old + at, old + at + kWordBytes, &edited.bytes[at])) continue;
    ThreadAccess access(warp, ThreadAccess::Role::kStore, {}, map, kWordBytes);
    access.store(locate(warp, map.space, address + at, lane, kWordBytes, kWordBytes), address + at, lane,
                 &edited.bytes[at], {});
    access.finish();
  }
}

void decode_replace(Decoder& decoder) {
  decoder.require("tile");
  decoder.require("b1024");
  const auto field =
      std::ranges::find_if(kMapFields, [&](const NamedField& candidate) { return decoder.take(candidate.name); });
  if (field == kMapFields.end()) throw Refusal("its field is not modelled");
  const Address map = decoder.address(decoder.take_space());
  const uint64_t ordinal = field->count > 0 ? decoder.immediate() : 0;
  if (ordinal > 0 && ordinal >= field->count) throw Refusal("a tensor map has no such dimension");
  const Reg value = decoder.source(decoder.take_type());
  decoder.emit([=](Warp& warp) {
    for (const int lane : EachLane(warp.active()))
      replace_field(warp, map, lane, *field, ordinal, warp.registers.get(value, lane));
  });
}

void decode_publish(Decoder& decoder) {
  const Address to = decoder.address(Space::kGlobal);
  const Address from = decoder.address(Space::kShared);
  const Scope scope = take_scope(decoder, Scope::kGpu);
  decoder.emit_nothing();
  decoder.instruction.collective = Collective{};
  decoder.emit([=](Warp& warp) {
    const int lane = first_lane(warp.active());
    const SharedPlace draft = locate_shared(warp, from.space, from.of(warp, lane), kMapBytes, kMapBytes);
    std::byte* published = locate_global(warp.cluster, to.of(warp, lane), kMapBytes, kMapBytes);
    for (uint32_t i = 0; i < kMapBytes; i += ShadowMemory::kChunkBytes)
      draft.cta->shared.load(draft.offset + i, published + i, ShadowMemory::kChunkBytes, warp.access());
    AccessLog& log = warp.cluster.global_accesses;
    if (warp.checks_hazards()) log.add(to.of(warp, lane), kMapBytes, published);
    log.close({.actor = warp.actor(), .epoch = warp.access().epoch, .is_write = true}, warp.snapshot());
    release_tensor_maps(warp, scope);
  });
}

constexpr auto kTensorMapForms = std::to_array<Form>({
    {"tensormap.replace", decode_replace, &ArchSpec::has_tma},
    {"tensormap.cp_fenceproxy", decode_publish, &ArchSpec::has_tma},
});

}  // namespace

std::span<const Form> tensor_map_forms() { return kTensorMapForms; }

}  // namespace fmha::sim
