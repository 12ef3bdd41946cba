#include "run/attention/rotation.hpp"

#include <fmt/core.h>

#include <utility>

#include "core/math.hpp"

namespace fmha {
namespace {

constexpr int64_t kAlignmentBytes = 512;  // as an allocation of its own would have

}  // namespace

BufferList all_of(const BufferSet& buffers) {
  BufferList all;
  for (const DeviceBuffer& buffer : buffers) all.push_back(&buffer);
  return all;
}

Copies::Copies(Device& device, BufferList originals, int64_t count)
    : originals_(std::move(originals)),
      storage_(device, fmt::format("the timed copies of {}", originals_.front()->name()),
               count * stride_of(originals_)) {}

int64_t Copies::stride_of(const BufferList& originals) {
  int64_t bytes = 0;
  for (const DeviceBuffer* original : originals) bytes += round_up(original->bytes(), kAlignmentBytes);
  return bytes;
}

void Copies::bind(int64_t copy, Bindings& bindings) const {
  DeviceAddress address = storage_.address() + copy * stride_of(originals_);
  for (const DeviceBuffer* original : originals_) {
    bindings[original->name()] = address;
    address += round_up(original->bytes(), kAlignmentBytes);
  }
}

InputSets::InputSets(Device& device, const DeviceTensors& tensors, int64_t count)
    : tensors_(tensors), count_(count), copies_(device, all_of(tensors.inputs()), count - 1) {
  for (int64_t set = 1; set < count; ++set) {
    const Bindings copy = bindings(set);
    for (const DeviceBuffer& input : tensors.inputs())
      device.copy(copy.at(input.name()), input.address(), input.bytes());
  }
}

Bindings InputSets::bindings(int64_t set) const {
  Bindings bindings = tensors_.bindings();
  if (set > 0) copies_.bind(set - 1, bindings);
  tensors_.bind_aliases(bindings);
  return bindings;
}

}  // namespace fmha
