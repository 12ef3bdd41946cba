#include "candidates/manifest/arguments.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <map>

#include "core/math.hpp"
#include "core/number_format.hpp"
#include "core/text.hpp"
#include "device/device.hpp"

namespace fmha {
namespace {

struct Buffers {
  const std::vector<std::string>& names;
  std::vector<StoredValue>& stored;
};

constexpr int64_t kMaxOffset = std::numeric_limits<int64_t>::max();
constexpr int64_t kMaxAlignment = 4096;

/// An argument, and where a struct may put it.
struct Member {
  Argument argument;
  size_t alignment = 1;
};

template <class T>
Member member_of(const T& value) {
  return {Argument::of(value), alignof(T)};
}

template <std::integral T>
Member read_integer(const JsonNode& value, const Buffers& /*buffers*/) {
  const std::string_view text = value.scalar();
  const bool is_hex = text.starts_with("0x");
  T exact = 0;
  const auto [end, failure] =
      std::from_chars(text.data() + (is_hex ? 2 : 0), text.data() + text.size(), exact, is_hex ? 16 : 10);
  if (failure == std::errc() && end == text.data() + text.size()) return member_of(exact);
  constexpr auto kMax = static_cast<int64_t>(std::min<uint64_t>(std::numeric_limits<T>::max(), kMaxOffset));
  return member_of(static_cast<T>(value.integer(std::numeric_limits<T>::min(), kMax)));
}

double real_of(const JsonNode& value) {
  if (const std::string word = to_lower(value.scalar()); word == "inf" || word == "-inf" || word == "nan")
    return std::stod(word);
  return value.setting().parse_number(value.scalar());
}

template <std::floating_point T>
Member read_real(const JsonNode& value, const Buffers& /*buffers*/) {
  return member_of(static_cast<T>(real_of(value)));
}

template <DType Type>
Member read_half(const JsonNode& value, const Buffers& /*buffers*/) {
  return member_of(static_cast<uint16_t>(encode(static_cast<float>(real_of(value)), Type)));
}

BufferRef buffer_named(const JsonNode& name, const std::vector<std::string>& buffers) {
  if (std::ranges::find(buffers, name.scalar()) != buffers.end()) return {name.scalar()};
  name.fail(fmt::format(
      "there is no buffer '{}'; {}", name.scalar(),
      buffers.empty() ? "give a tensor file with --load, or declare a workspace" : suggest(name.scalar(), buffers)));
}

Member pointer_to(BufferRef buffer) {
  Member member = member_of(DeviceAddress{0});
  member.argument.patches.push_back({0, std::move(buffer)});
  return member;
}

Member read_buffer(const JsonNode& value, const Buffers& buffers) {
  return pointer_to(buffer_named(value, buffers.names));
}

template <class T>
std::vector<T> sizes_of(const JsonNode* list, int64_t max) {
  std::vector<T> sizes;
  if (list != nullptr)
    for (const JsonNode& item : list->items()) sizes.push_back(static_cast<T>(item.integer(1, max)));
  return sizes;
}

/// `names` are in the order of the enumerators.
template <class Enum>
void read_choice(const JsonNode* value, Enum& choice, const std::vector<std::string>& names) {
  if (value != nullptr) choice = static_cast<Enum>(value->setting().parse_choice(value->scalar(), names));
}

Member read_tensor_map(const JsonNode& map, const Buffers& buffers) {
  map.allow_only({"buffer", "offset_bytes", "dtype", "sizes", "strides_bytes", "box", "element_strides", "swizzle",
                  "l2_promotion", "fill", "clear_bit_85"});
  TensorMapRef ref{.base = buffer_named(map.at("buffer"), buffers.names)};
  if (const JsonNode* offset = map.find("offset_bytes"))
    ref.base.offset_bytes = offset->integer(-kMaxOffset, kMaxOffset);
  TensorMapShape& shape = ref.shape;
  shape.sizes = sizes_of<uint64_t>(&map.at("sizes"), kMaxOffset);
  shape.strides_bytes = sizes_of<uint64_t>(map.find("strides_bytes"), kMaxOffset);
  shape.box = sizes_of<uint32_t>(&map.at("box"), kMaxSize);
  shape.element_strides = sizes_of<uint32_t>(map.find("element_strides"), kMaxSize);
  read_choice(&map.at("dtype"), shape.element, tensor_map_dtypes());
  read_choice(map.find("swizzle"), shape.swizzle, tensor_map_swizzles());
  read_choice(map.find("l2_promotion"), shape.l2_promotion, {"0", "64", "128", "256"});
  read_choice(map.find("fill"), shape.fill_with_nan, {"zero", "nan"});
  if (const JsonNode* clears = map.find("clear_bit_85")) ref.clears_bit_85 = clears->setting().is_on();

  const size_t rank = shape.sizes.size();
  if (shape.box.size() != rank || shape.strides_bytes.size() + 1 != rank ||
      (!shape.element_strides.empty() && shape.element_strides.size() != rank))
    map.fail(fmt::format(
        "with {} sizes, 'box' and 'element_strides' need as many entries, and 'strides_bytes' one fewer", rank));
  Member member = member_of(TensorMapBytes{});
  member.argument.patches.push_back({0, std::move(ref)});
  return member;
}

Member read_member(const JsonNode& node, const Buffers& buffers);

using Reader = Member (*)(const JsonNode&, const Buffers&);

Member read_each(const JsonNode& fields, const Buffers& buffers, Reader read) {
  if (fields.items().empty()) fields.fail("a struct or an array needs at least one member");
  Member whole;
  std::vector<std::byte>& bytes = whole.argument.bytes;
  for (const JsonNode& field : fields.items()) {
    Member member = read(field, buffers);
    bytes.resize(round_up(bytes.size(), member.alignment));
    for (Argument::Patch& patch : member.argument.patches)
      whole.argument.patches.push_back({bytes.size() + patch.offset_bytes, std::move(patch.value)});
    bytes.insert(bytes.end(), member.argument.bytes.begin(), member.argument.bytes.end());
    whole.alignment = std::max(whole.alignment, member.alignment);
  }
  bytes.resize(round_up(bytes.size(), whole.alignment));
  return whole;
}

Member read_struct(const JsonNode& fields, const Buffers& buffers) { return read_each(fields, buffers, read_member); }

Member read_address(const JsonNode& value, const Buffers& buffers) {
  Argument stored = read_member(value, buffers).argument;
  buffers.stored.push_back({fmt::format("address_of #{}", buffers.stored.size() + 1), std::move(stored)});
  return pointer_to({buffers.stored.back().buffer});
}

Member read_member(const JsonNode& node, const Buffers& buffers) {
  static const std::map<std::string, Reader> kReaders{
      {"address_of", read_address},     {"buffer", read_buffer},           {"tensor_map", read_tensor_map},
      {"struct", read_struct},          {"i8", read_integer<int8_t>},      {"u8", read_integer<uint8_t>},
      {"i16", read_integer<int16_t>},   {"u16", read_integer<uint16_t>},   {"i32", read_integer<int32_t>},
      {"u32", read_integer<uint32_t>},  {"i64", read_integer<int64_t>},    {"u64", read_integer<uint64_t>},
      {"f16", read_half<DType::kFp16>}, {"bf16", read_half<DType::kBf16>}, {"f32", read_real<float>},
      {"f64", read_real<double>}};
  std::vector<std::string> keys{"name", "align"};
  if (node.find("buffer") != nullptr) keys.emplace_back("offset_bytes");
  for (const auto& [type, reader] : kReaders) keys.push_back(type);
  node.allow_only(keys);

  const auto is_type = [](const JsonNode& member) { return kReaders.contains(member.key); };
  if (std::ranges::count_if(node.members(), is_type) != 1)
    node.fail(R"(expected one type and its value, such as {"i32": 4} or {"buffer": "x"})");
  const JsonNode& value = *std::ranges::find_if(node.members(), is_type);
  const Reader read = kReaders.at(value.key);
  const bool is_array = value.kind == JsonNode::Kind::kList && value.key != "struct" && value.key != "buffer";
  Member member = is_array ? read_each(value, buffers, read) : read(value, buffers);

  if (const JsonNode* offset = node.find("offset_bytes"))
    std::get<BufferRef>(member.argument.patches.front().value).offset_bytes = offset->integer(0, kMaxOffset);
  if (const JsonNode* align = node.find("align")) {
    member.alignment = align->integer(1, kMaxAlignment);
    if (!std::has_single_bit(member.alignment)) align->fail("must be a power of two");
    if (value.key == "struct") member.argument.bytes.resize(round_up(member.argument.bytes.size(), member.alignment));
  }
  return member;
}

}  // namespace

std::vector<std::string> tensor_map_dtypes() {
  return {"u8",   "u16",  "u32",      "i32",  "u64",      "i64", "fp16",      "fp32",
          "fp64", "bf16", "fp32-ftz", "tf32", "tf32-ftz", "u4",  "u4-padded", "u6-padded"};
}

std::vector<std::string> tensor_map_swizzles() {
  return {"0", "32", "64", "128", "128-atom-32", "128-atom-32-flip-8", "128-atom-64"};
}

Argument read_argument(const JsonNode& node, const std::vector<std::string>& buffers,
                       std::vector<StoredValue>& stored) {
  return read_member(node, {buffers, stored}).argument;
}

}  // namespace fmha
