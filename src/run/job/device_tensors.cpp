#include "run/job/device_tensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "core/math.hpp"
#include "core/parallel.hpp"

namespace fmha {

DeviceTensors::DeviceTensors(Device& device, const Problem& problem) : problem_(problem), layout_(layout_of(problem)) {
  buffers_.emplace_back(device, "q", layout_.q.bytes());
  buffers_.emplace_back(device, "k", layout_.k.bytes());
  buffers_.emplace_back(device, "v", layout_.v.bytes());
  buffers_.emplace_back(device, "o", layout_.o.bytes());
  buffers_.emplace_back(device, "lse", layout_.lse.bytes());
  if (problem.v_layout == VLayout::kTransposed) {
    transposed_v_ = HostBuffer(layout_.v.bytes());
    std::ranges::fill(transposed_v_.as(), kPoison);
  }
}

Bindings DeviceTensors::bindings() const {
  Bindings bindings;
  for (const DeviceBuffer& buffer : buffers_) bindings[buffer.name()] = buffer.address();
  return bindings;
}

void DeviceTensors::upload(const Inputs& inputs) {
  uploaded_ = {inputs.q.bytes(), inputs.k.bytes(),
               problem_.v_layout == VLayout::kTransposed ? transposed(inputs.v) : inputs.v.bytes()};
  for (const Slot slot : {kQ, kK, kV}) buffers_[slot].upload(uploaded_[slot]);
}

std::span<const std::byte> DeviceTensors::transposed(const Tensor& v) {
  using Element = uint16_t;
  constexpr int64_t kKeysPerBlock = 64;  // whole cache lines of the result
  const TensorLayout& layout = layout_.v;
  const int64_t blocks = ceil_div(problem_.sk, kKeysPerBlock);
  parallel_for(problem_.batch * problem_.kv_heads * blocks, [&](int64_t i) {
    const int64_t batch = i / blocks / problem_.kv_heads;
    const int64_t head = i / blocks % problem_.kv_heads;
    const int64_t first = i % blocks * kKeysPerBlock;
    const int64_t count = std::min(kKeysPerBlock, problem_.sk - first);
    const std::byte* from = v.row_bytes(v.row_index(batch, first, head)).data();
    const int64_t key_stride = problem_.kv_heads * problem_.hdv;
    Element* to = &transposed_v_.as<Element>()[batch * layout.batch_stride + head * layout.head_stride + first];
    for (int64_t d = 0; d < problem_.hdv; ++d)
      for (int64_t j = 0; j < count; ++j)
        std::memcpy(&to[d * layout.column_stride + j], from + (j * key_stride + d) * sizeof(Element), sizeof(Element));
  });
  return transposed_v_.as();
}

void DeviceTensors::poison_outputs() {
  for (const Slot slot : {kO, kLse}) buffers_[slot].fill(kPoison);
}

void DeviceTensors::download(Outputs& outputs) const {
  buffers_[kO].download(outputs.o.bytes());
  buffers_[kLse].download(outputs.lse->bytes());
}

std::optional<Finding> DeviceTensors::inspect_inputs() const {
  for (const Slot slot : {kQ, kK, kV})
    if (const auto offset = buffers_[slot].first_difference(uploaded_[slot]))
      return Finding{.kind = "input-modified",
                     .message = fmt::format("the kernel changed its input '{}', first at byte {}",
                                            buffers_[slot].name(), *offset)};
  return std::nullopt;
}

std::optional<Finding> DeviceTensors::inspect_repeat(const Outputs& earlier) const {
  const auto differ_in = [](std::string_view tensor, const RowId& row) {
    return Finding{.kind = "nondeterminism",
                   .message = fmt::format("two launches on the same inputs differ, first in {} at batch {}, head {}, "
                                          "row {}: look for a race",
                                          tensor, row.batch, row.head, row.token)};
  };
  if (const auto offset = buffers_[kO].first_difference(earlier.o.bytes()))
    return differ_in("O", row_at(*offset / element_bytes(problem_.dtype) / problem_.hdv, problem_));
  if (const auto offset = buffers_[kLse].first_difference(earlier.lse->bytes())) {
    const int64_t index = *offset / element_bytes(DType::kFp32);
    const int64_t head = index / problem_.sq;
    return differ_in("the LSE", {head / problem_.heads, index % problem_.sq, head % problem_.heads});
  }
  return std::nullopt;
}

void DeviceTensors::inspect_guards(std::vector<Finding>& findings) {
  for (DeviceBuffer& buffer : buffers_)
    if (auto finding = buffer.inspect_guards()) findings.push_back(std::move(*finding));
}

}  // namespace fmha
