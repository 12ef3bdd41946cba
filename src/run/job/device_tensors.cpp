#include "run/job/device_tensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace fmha {

DeviceTensors::DeviceTensors(Device& device, const Problem& problem, uint64_t seed)
    : problem_(problem), arranger_(problem, seed) {
  const DeviceLayout layout = layout_of(problem);
  buffers_.emplace_back(device, "o", layout.o.bytes());
  buffers_.emplace_back(device, "lse", layout.lse.bytes());
  buffers_.emplace_back(device, "q", layout.q.bytes());
  buffers_.emplace_back(device, "k", layout.k.bytes());
  if (!problem.shared_kv) buffers_.emplace_back(device, "v", layout.v.bytes());
  if (problem.sinks) buffers_.emplace_back(device, "sinks", problem.heads * sizeof(float));
  if (problem.is_paged())
    buffers_.emplace_back(device, "page_table", problem.batch * pages_per_sequence(problem) * sizeof(int32_t));
  if (problem.has_scales()) buffers_.emplace_back(device, "scales", sizeof(Scales));
  if (problem.has_lists())
    buffers_.emplace_back(device, "indices", problem.batch * problem.sq * problem.topk * sizeof(int32_t));
}

DeviceBuffer& DeviceTensors::buffer_named(std::string_view name) {
  return *std::ranges::find(buffers_, name, &DeviceBuffer::name);
}

Bindings DeviceTensors::bindings() const {
  Bindings bindings;
  for (const DeviceBuffer& buffer : buffers_) bindings[buffer.name()] = buffer.address();
  bind_aliases(bindings);
  return bindings;
}

void DeviceTensors::bind_aliases(Bindings& bindings) const {
  if (problem_.shared_kv) bindings["v"] = bindings.at("k");
}

void DeviceTensors::upload(const Inputs& inputs, Gaps gaps) {
  uploaded_ = arranger_.arrange(inputs, gaps);
  for (const auto& [name, bytes] : uploaded_) buffer_named(name).upload(bytes);
}

void DeviceTensors::poison_outputs() {
  for (const Slot slot : {kO, kLse}) buffers_[slot].fill(kPoison);
}

void DeviceTensors::download(Outputs& outputs) const {
  buffers_[kO].download(outputs.o.bytes());
  buffers_[kLse].download(outputs.lse->bytes());
}

std::optional<Finding> DeviceTensors::inspect_inputs() {
  for (const auto& [name, bytes] : uploaded_)
    if (const auto offset = buffer_named(name).first_difference(bytes))
      return Finding{.kind = "input-modified",
                     .message = fmt::format("the kernel changed its input '{}', first at byte {}", name, *offset)};
  return std::nullopt;
}

std::optional<Finding> DeviceTensors::inspect_padding(const Outputs& outputs) const {
  const std::vector<std::byte> untouched(outputs.o.row_bytes(0).size(), kPoison);
  for (int64_t batch = 0; batch < std::ssize(problem_.q_lens); ++batch) {
    const int64_t end = index_of({batch + 1}, problem_);
    for (int64_t index = index_of({batch, problem_.q_lens[batch]}, problem_); index < end; ++index) {
      const RowId row = row_at(index, problem_);
      if (std::memcmp(outputs.o.row_bytes(index).data(), untouched.data(), untouched.size()) == 0 &&
          std::isnan(outputs.lse_of(row)))
        continue;
      return Finding{.kind = "stray-write",
                     .message = fmt::format("the kernel wrote row {} of batch entry {}, which has {} queries",
                                            row.token, batch, problem_.q_lens[batch])};
    }
  }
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
    return differ_in("O", row_at(*offset / element_bytes(problem_.o_dtype()) / problem_.hdv, problem_));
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
