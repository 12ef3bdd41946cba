#include "candidates/manifest/argument_writer.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cstring>

#include "candidates/manifest/arguments.hpp"
#include "device/device.hpp"

namespace fmha {
namespace {

using Json = nlohmann::ordered_json;

constexpr uint32_t kMaxPlainNumber = 1 << 24;  // anything larger is most likely a float, or a multiplier

/// The host keeps no types, so these are words where the place and the size allow, and else bytes.
Json plain_entry(std::span<const std::byte> bytes, size_t offset) {
  const size_t unit = (offset | bytes.size()) % sizeof(uint32_t) == 0 ? sizeof(uint32_t) : 1;
  Json numbers = Json::array();
  for (size_t i = 0; i < bytes.size(); i += unit) {
    uint32_t number = 0;
    std::memcpy(&number, &bytes[i], unit);
    numbers.push_back(number <= kMaxPlainNumber ? Json(number) : Json(fmt::format("{:#x}", number)));
  }
  return {{fmt::format("u{}", 8 * unit), numbers}};
}

Json place_of(const BufferRef& ref) {
  Json place{{"buffer", ref.name}};
  if (ref.offset_bytes != 0) place["offset_bytes"] = ref.offset_bytes;
  return place;
}

Json pointer_entry(const BufferRef& ref, const std::vector<Workspace>& workspaces) {
  const auto table = std::ranges::find(workspaces, ref.name, &Workspace::name);
  if (table == workspaces.end() || table->start != Workspace::Start::kContents) return place_of(ref);
  std::vector<std::byte> contents = table->contents;
  contents.resize(std::max<int64_t>(table->bytes, ref.offset_bytes + 1));
  return {{"name", ref.name}, {"address_of", plain_entry(std::span(contents).subspan(ref.offset_bytes), 0)}};
}

Json map_entry(const TensorMapRef& ref) {
  constexpr std::array kPromotionBytes{0, 64, 128, 256};
  const TensorMapShape& shape = ref.shape;
  Json map = place_of(ref.base);
  map["dtype"] = tensor_map_dtypes().at(static_cast<size_t>(shape.element));
  map["sizes"] = shape.sizes;
  map["strides_bytes"] = shape.strides_bytes;
  map["box"] = shape.box;
  map["element_strides"] = shape.element_strides;
  const std::string swizzle = tensor_map_swizzles().at(static_cast<size_t>(shape.swizzle));
  map["swizzle"] = shape.swizzle <= TensorMapShape::Swizzle::k128B ? Json(std::stoi(swizzle)) : Json(swizzle);
  map["l2_promotion"] = kPromotionBytes.at(static_cast<size_t>(shape.l2_promotion));
  map["fill"] = shape.fill_with_nan ? "nan" : "zero";
  if (ref.clears_bit_85) map["clear_bit_85"] = true;
  return {{"tensor_map", map}};
}

}  // namespace

Json manifest_entry(const Argument& argument, const std::vector<Workspace>& workspaces) {
  std::vector<Argument::Patch> patches = argument.patches;
  std::ranges::sort(patches, {}, &Argument::Patch::offset_bytes);
  Json members = Json::array();
  size_t done = 0;
  const auto add_plain_up_to = [&](size_t end) {
    if (end > done) members.push_back(plain_entry(std::span(argument.bytes).subspan(done, end - done), done));
  };
  for (const Argument::Patch& patch : patches) {
    add_plain_up_to(patch.offset_bytes);
    const auto* map = std::get_if<TensorMapRef>(&patch.value);
    members.push_back(map != nullptr ? map_entry(*map) : pointer_entry(std::get<BufferRef>(patch.value), workspaces));
    done = patch.offset_bytes + (map != nullptr ? sizeof(TensorMapBytes) : sizeof(DeviceAddress));
  }
  add_plain_up_to(argument.bytes.size());
  return members.size() == 1 ? members.front() : Json{{"struct", members}};
}

}  // namespace fmha
