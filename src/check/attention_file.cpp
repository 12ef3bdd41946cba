#include "check/attention_file.hpp"

#include <algorithm>
#include <cstring>

#include "core/host_buffer.hpp"
#include "core/text.hpp"
#include "problem/operation.hpp"

namespace fmha {
namespace {

std::string usual_name(const std::string& stored) {
  static const std::map<std::string, std::string> kOtherNames{
      {"query", "q"},  {"key", "k"},           {"value", "v"},       {"out", "o"},
      {"output", "o"}, {"softmax_lse", "lse"}, {"logsumexp", "lse"}, {"log_sum_exp", "lse"},
      {"dout", "do"},  {"d_o", "do"},          {"grad_out", "do"},   {"grad_output", "do"}};
  const std::string lower = to_lower(stored);
  return kOtherNames.contains(lower) ? kOtherNames.at(lower) : lower;
}

bool is_read(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"q", "k", "v", "o", "lse", "do", "sinks", "indices", "q_scale", "k_scale", "v_scale"});
  return std::ranges::count(kNames, name) > 0;
}

bool is_gradient(std::string_view name) { return name == "dq" || name == "dk" || name == "dv" || name == "dsinks"; }

}  // namespace

AttentionFile::AttentionFile(std::string path, FileLayout layout) : file_(std::move(path)), layout_(layout) {
  const auto holds = [&](std::string_view name) {
    return std::ranges::any_of(file_.tensors(),
                               [&](const TensorInfo& tensor) { return usual_name(tensor.name) == name; });
  };
  const bool has_do = holds("do"), has_sinks = holds("sinks");
  for (const TensorInfo& tensor : file_.tensors()) {
    const std::string name = usual_name(tensor.name);
    const bool yields = name != tensor.name && (file_.find(name) != nullptr || tensors_.contains(name));
    if (yields || !(is_read(name) || (has_do && is_gradient(name) && (has_sinks || name != "dsinks")))) {
      ignored_.push_back(tensor.name);
      continue;
    }
    stored_names_[name] = tensor.name;
    TensorInfo& seen = tensors_[name] = tensor;
    seen.name = name;
    if (is_transposed(name, seen.shape.size())) std::swap(seen.shape[1], seen.shape[2]);
  }
}

const TensorInfo* AttentionFile::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void AttentionFile::read(const TensorInfo& tensor, std::span<std::byte> to) const {
  const TensorInfo& stored = *file_.find(stored_names_.at(tensor.name));
  if (!is_transposed(tensor.name, tensor.shape.size())) return file_.read(stored, to);
  HostBuffer bytes(stored.bytes);
  file_.read(stored, bytes.as());
  const int64_t tokens = tensor.shape[1], heads = tensor.shape[2], rows = tensor.shape[0] * tokens * heads;
  for (int64_t row = 0, row_bytes = rows > 0 ? stored.bytes / rows : 0; row < rows; ++row) {
    const int64_t batch = row / heads / tokens, token = row / heads % tokens, head = row % heads;
    std::memcpy(&to[row * row_bytes], &bytes.as()[((batch * heads + head) * tokens + token) * row_bytes], row_bytes);
  }
}

std::string AttentionFile::shape_as_stored(std::string_view name, std::vector<int64_t> shape) const {
  if (is_transposed(name, shape.size())) std::swap(shape[1], shape[2]);
  return shape_text(shape);
}

std::string AttentionFile::dimensions_as_stored(std::string_view name) const {
  TensorKind kind = backward_pass().tensor(name);
  if (is_transposed(name, kind.dimensions.size())) std::swap(kind.dimensions[1], kind.dimensions[2]);
  return kind.dimensions_text();
}

bool AttentionFile::is_transposed(std::string_view name, size_t rank) const {
  return layout_ == FileLayout::kBhsd && rank == 4 && !name.ends_with("_scale") &&
         backward_pass().tensor(name).letters == "bshd";
}

}  // namespace fmha
