// `tensormap.replace` and `tensormap.cp_fenceproxy`, with which a kernel builds a tensor map of its own.
#include <algorithm>
#include <cstddef>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"
#include "sim/machine/tensor_map.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kMapBytes = sizeof(TensorMapBytes);

struct Field {
  std::string_view name;
  size_t offset;
  uint32_t bytes;
  uint64_t count = 0;  ///< of an array
};

constexpr auto kFields = std::to_array<Field>({
    {"global_address", offsetof(TensorMap, base), 8},
    {"rank", offsetof(TensorMap, last_dimension), 1},
    {"box_dim", offsetof(TensorMap, box), 4, TensorMap::kMaxRank},
    {"global_dim", offsetof(TensorMap, sizes), 8, TensorMap::kMaxRank},
    {"global_stride", offsetof(TensorMap, strides_bytes), 8, TensorMap::kMaxRank - 1},
    {"element_stride", offsetof(TensorMap, element_strides), 1, TensorMap::kMaxRank},
    {"elemtype", offsetof(TensorMap, element), 1},
    {"interleave_layout", offsetof(TensorMap, interleave), 1},
    {"swizzle_mode", offsetof(TensorMap, swizzle), 1},
    {"fill_mode", offsetof(TensorMap, fill_with_nan), 1},
});

/// PTX numbers element types as the driver does up to `.f32`; then come `.f32.ftz`, `.f64` and `.bf16`.
uint64_t element_of(uint64_t ptx_code) {
  return ptx_code > static_cast<uint64_t>(TensorMapShape::Element::kFp32) ? ptx_code - 1 : ptx_code;
}

void decode_replace(Decoder& decoder) {
  decoder.require("tile");
  decoder.require("b1024");
  const auto field =
      std::ranges::find_if(kFields, [&](const Field& candidate) { return decoder.take(candidate.name); });
  if (field == kFields.end()) throw Refusal("its field is not modelled");
  const Address map = decoder.address(decoder.take_space());
  const uint64_t ordinal = field->count > 0 ? decoder.immediate() : 0;
  if (ordinal > 0 && ordinal >= field->count) throw Refusal("a tensor map has no such dimension");
  const Reg value = decoder.source(decoder.take_type());
  decoder.emit([=](Warp& warp) {
    for (const int lane : EachLane(warp.active())) {
      const uint64_t address = map.of(warp, lane) + field->offset + ordinal * field->bytes;
      const uint64_t given = warp.registers.get(value, lane);
      const uint64_t bits = field->name == "elemtype" ? element_of(given) : given;
      store_to(warp, locate(warp, map.space, address, lane, field->bytes, field->bytes), address, &bits, field->bytes,
               Route::kPlain, {});
    }
  });
}

void decode_publish(Decoder& decoder) {
  const Address to = decoder.address(Space::kGlobal);
  const Address from = decoder.address(Space::kShared);
  decoder.emit_nothing();
  decoder.instruction.collective = Collective{};
  decoder.emit([=](Warp& warp) {
    const int lane = first_lane(warp.active());
    const SharedPlace draft = locate_shared(warp, from.space, from.of(warp, lane), kMapBytes, kMapBytes);
    std::byte* published = locate_global(warp.cluster, to.of(warp, lane), kMapBytes, kMapBytes);
    for (uint32_t i = 0; i < kMapBytes; i += ShadowMemory::kChunkBytes)
      draft.cta->shared.load(draft.offset + i, published + i, ShadowMemory::kChunkBytes, warp.access());
  });
}

constexpr auto kForms = std::to_array<Form>({
    {"tensormap.replace", decode_replace, &ArchSpec::has_tma},
    {"tensormap.cp_fenceproxy", decode_publish, &ArchSpec::has_tma},
});

}  // namespace

std::span<const Form> tensor_map_forms() { return kForms; }

}  // namespace fmha::sim
