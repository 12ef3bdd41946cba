#include "check/attention_file.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <numeric>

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
  constexpr auto kNames = std::to_array<std::string_view>({"q", "k", "v", "o", "lse", "do", "sinks", "indices",
                                                           "q_scale", "k_scale", "v_scale", "extra_k", "extra_indices",
                                                           "q_block_scale", "k_block_scale", "v_block_scale"});
  return std::ranges::count(kNames, name) > 0;
}

int64_t elements_of(const std::vector<int64_t>& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

bool is_one_scale(std::string_view name) { return name.ends_with("_scale") && !name.ends_with("_block_scale"); }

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
    const bool cuts_lists =
        (name == "topk_length" && holds("indices")) || (name == "extra_topk_length" && holds("extra_indices"));
    if (yields || !(is_read(name) || cuts_lists || (has_do && is_gradient(name) && (has_sinks || name != "dsinks")))) {
      ignored_.push_back(tensor.name);
      continue;
    }
    stored_names_[name] = tensor.name;
    TensorInfo& seen = tensors_[name] = tensor;
    seen.name = name;
    if (is_transposed(name, seen.shape.size())) std::swap(seen.shape[1], seen.shape[2]);
  }
}

void AttentionFile::cut_padding(const Problem& problem) {
  Problem padded = problem;
  padded.sq = tensors_.at("q").shape.at(1);
  padded.sk = tensors_.at("k").shape.at(1);
  for (auto& [name, tensor] : tensors_) {
    if (is_one_scale(name) || (problem.mxfp8 && name.ends_with("_block_scale"))) continue;
    const TensorKind& kind = backward_pass().tensor(name);
    if (tensor.bytes == 0 || tensor.shape != kind.dense_shape(padded)) continue;
    const std::vector<int64_t> shape = kind.dense_shape(problem);
    tensor.bytes = tensor.bytes / elements_of(tensor.shape) * elements_of(shape);
    tensor.shape = shape;
  }
}

const TensorInfo* AttentionFile::find(std::string_view name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second;
}

void AttentionFile::read(const TensorInfo& tensor, std::span<std::byte> to) const {
  const TensorInfo& stored = *file_.find(stored_names_.at(tensor.name));
  const size_t rank = tensor.shape.size();
  const bool transposed = is_transposed(tensor.name, rank);
  if (stored.bytes == 0 || (!transposed && tensor.shape == stored.shape)) return file_.read(stored, to);
  HostBuffer bytes(stored.bytes);
  file_.read(stored, bytes.as());
  std::vector<int64_t> strides(rank, stored.bytes / elements_of(stored.shape));
  for (size_t i = rank - 1; i > 0; --i) strides[i - 1] = strides[i] * stored.shape[i];
  if (transposed) std::swap(strides[1], strides[2]);
  const int64_t row_bytes = tensor.shape.back() * strides.back();
  for (int64_t row = 0; row < tensor.bytes / row_bytes; ++row) {
    int64_t from = 0, rest = row;
    for (size_t i = rank - 1; i-- > 0; rest /= tensor.shape[i]) from += rest % tensor.shape[i] * strides[i];
    std::memcpy(&to[row * row_bytes], &bytes.as()[from], row_bytes);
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
  return layout_ == FileLayout::kBhsd && rank == 4 && !is_one_scale(name) &&
         backward_pass().tensor(name).letters == "bshd";
}

}  // namespace fmha
