#include "plugins/argument_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "config/manifest_arguments.hpp"
#include "core/text.hpp"
#include "device/device.hpp"

namespace fmha {
namespace {

constexpr uint32_t kLargestPlainNumber = 1 << 24;  // anything larger is most likely a float, or a multiplier

template <class T>
std::string list_of(const std::vector<T>& numbers) {
  return fmt::format("[{}]", replace_all(comma_list({numbers.begin(), numbers.end()}), ",", ", "));
}

/// The host keeps no types, so these are words where the place and the size allow, and else bytes.
std::string plain_entry(std::span<const std::byte> bytes, size_t offset) {
  const size_t unit = (offset | bytes.size()) % sizeof(uint32_t) == 0 ? sizeof(uint32_t) : 1;
  std::vector<std::string> numbers;
  for (size_t i = 0; i < bytes.size(); i += unit) {
    uint32_t number = 0;
    std::memcpy(&number, &bytes[i], unit);
    numbers.push_back(number <= kLargestPlainNumber ? std::to_string(number) : fmt::format("\"{:#x}\"", number));
  }
  return fmt::format(R"({{"u{}": [{}]}})", 8 * unit, join(numbers, ", "));
}

std::string place_of(const BufferRef& ref) {
  return fmt::format(R"("buffer": "{}")", ref.name) +
         (ref.offset_bytes == 0 ? "" : fmt::format(R"(, "offset_bytes": {})", ref.offset_bytes));
}

std::string pointer_entry(const BufferRef& ref, const std::vector<Workspace>& workspaces) {
  const auto table = std::ranges::find(workspaces, ref.name, &Workspace::name);
  if (table == workspaces.end() || table->start != Workspace::Start::kContents) return "{" + place_of(ref) + "}";
  std::vector<std::byte> contents = table->contents;
  contents.resize(std::max<int64_t>(table->bytes, ref.offset_bytes + 1));
  return fmt::format(R"({{"name": "{}", "address_of": {}}})", ref.name,
                     plain_entry(std::span(contents).subspan(ref.offset_bytes), 0));
}

std::string map_entry(const TensorMapRef& map) {
  constexpr std::array kSwizzleBytes{0, 32, 64, 128};
  constexpr std::array kPromotionBytes{0, 64, 128, 256};
  const TensorMapShape& shape = map.shape;
  return fmt::format(
      R"({{"tensor_map": {{{}, "dtype": "{}", "sizes": {}, "strides_bytes": {},{}"box": {}, "element_strides": {}, )"
      R"("swizzle": {}, "l2_promotion": {}, "fill": "{}"}}}})",
      place_of(map.base), tensor_map_dtypes().at(static_cast<size_t>(shape.element)), list_of(shape.sizes),
      list_of(shape.strides_bytes), "\n                ", list_of(shape.box), list_of(shape.element_strides),
      kSwizzleBytes.at(static_cast<size_t>(shape.swizzle)), kPromotionBytes.at(static_cast<size_t>(shape.l2_promotion)),
      shape.fill_with_nan ? "nan" : "zero");
}

}  // namespace

std::string json_block(const std::vector<std::string>& items, std::string_view brackets) {
  return fmt::format("{}\n  {}\n{}", brackets.front(), replace_all(join(items, ",\n"), "\n", "\n  "), brackets.back());
}

std::string manifest_entry(const Argument& argument, const std::vector<Workspace>& workspaces) {
  std::vector<Argument::Patch> patches = argument.patches;
  std::ranges::sort(patches, {}, &Argument::Patch::offset_bytes);
  std::vector<std::string> members;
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
  return members.size() == 1 ? members.front() : fmt::format(R"({{"struct": {}}})", json_block(members, "[]"));
}

}  // namespace fmha
