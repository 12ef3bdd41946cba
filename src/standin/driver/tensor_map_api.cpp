#include <cstring>

#include "sim/machine/tensor_map.hpp"
#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

template <class Enum>
Enum up_to(Enum last, unsigned value, std::string_view what) {
  if (value > static_cast<unsigned>(last)) throw InputError("bad tensor map: {} is no {}", value, what);
  return static_cast<Enum>(value);
}

}  // namespace

extern "C" {

CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* base,
                                const cuuint64_t* sizes, const cuuint64_t* strides, const cuuint32_t* box,
                                const cuuint32_t* element_strides, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
                                CUtensorMapFloatOOBfill fill) {
  using Shape = TensorMapShape;
  return call([&](Card& card) {
    if (rank == 0 || rank > sim::TensorMap::kMaxRank) throw InputError("a tensor map cannot have {} dimensions", rank);
    const Shape shape{.element = up_to(Shape::Element::kU6Padded, type, "type"),
                      .sizes = {&required(sizes), sizes + rank},
                      .strides_bytes = {rank > 1 ? &required(strides) : strides, strides + rank - 1},
                      .box = {&required(box), box + rank},
                      .element_strides = {&required(element_strides), element_strides + rank},
                      .swizzle = up_to(Shape::Swizzle::k128BAtom64B, swizzle, "swizzle"),
                      .l2_promotion = up_to(Shape::L2Promotion::k256B, promotion, "L2 promotion"),
                      .fill_with_nan = up_to(true, fill, "fill"),
                      .interleave = up_to(Shape::Interleave::k32B, interleave, "interleave")};
    const TensorMapBytes encoded = card.device().encode(shape, reinterpret_cast<DeviceAddress>(base));
    std::memcpy(&required(map), &encoded, sizeof encoded);
  });
}

CUresult cuTensorMapReplaceAddress(CUtensorMap* map, void* base) {
  return call([&](Card&) {
    TensorMapBytes edited{};
    std::memcpy(&edited, &required(map), sizeof edited);
    sim::TensorMap::replace(edited, sim::TensorMap::Field::kAddress, 0, reinterpret_cast<DeviceAddress>(base));
    if (const auto rule = sim::TensorMap::decode(edited).broken_rule()) throw InputError("bad tensor map: {}", *rule);
    std::memcpy(map, &edited, sizeof edited);
  });
}

}  // extern "C"
