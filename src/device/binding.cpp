#include "device/binding.hpp"

#include <cstring>

#include "core/error.hpp"

namespace fmha {
namespace {

DeviceAddress address_of(const BufferRef& ref, const Bindings& buffers) {
  const auto found = buffers.find(ref.name);
  if (found == buffers.end()) throw InputError("an argument names the buffer '{}', which does not exist", ref.name);
  return found->second + ref.offset_bytes;
}

TensorMapBytes encode_map(const TensorMapRef& map, const Bindings& buffers, Device& device) {
  constexpr size_t kBit = 85;
  TensorMapBytes encoded = device.encode(map.shape, address_of(map.base, buffers));
  if (map.clears_bit_85 && device.spec().architecture().has_sm100_ptx)
    encoded.bytes[kBit / 8] &= ~std::byte{1 << kBit % 8};
  return encoded;
}

template <class T>
void write_at(std::vector<std::byte>& bytes, size_t offset, const T& value) {
  if (offset > bytes.size() || sizeof value > bytes.size() - offset)
    throw InputError("{} bytes at offset {} do not fit an argument of {} bytes", sizeof value, offset, bytes.size());
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

}  // namespace

std::vector<std::vector<std::byte>> bind_arguments(const Launch& launch, const Bindings& buffers, Device& device) {
  std::vector<std::vector<std::byte>> bound;
  for (const Argument& argument : launch.arguments) {
    std::vector<std::byte>& bytes = bound.emplace_back(argument.bytes);
    for (const Argument::Patch& patch : argument.patches) {
      if (const auto* map = std::get_if<TensorMapRef>(&patch.value))
        write_at(bytes, patch.offset_bytes, encode_map(*map, buffers, device));
      else
        write_at(bytes, patch.offset_bytes, address_of(std::get<BufferRef>(patch.value), buffers));
    }
  }
  return bound;
}

}  // namespace fmha
