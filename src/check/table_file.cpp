#include "check/table_file.hpp"

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

constexpr const char* kMaskTensor = "mask";

template <class Element>
std::vector<Element> elements_in(const AttentionFile& file, const TensorInfo& tensor) {
  std::vector<Element> elements(tensor.bytes / sizeof(Element));
  file.stored().read(tensor, std::as_writable_bytes(std::span(elements)));
  return elements;
}

std::vector<int32_t> read_integers(const AttentionFile& file, const TensorInfo& tensor) {
  if (tensor.dtype == "I32") return elements_in<int32_t>(file, tensor);
  const std::vector<int64_t> wide = elements_in<int64_t>(file, tensor);
  if (!std::ranges::all_of(wide, [](int64_t value) { return std::in_range<int32_t>(value); })) return {};
  return {wide.begin(), wide.end()};
}

MaskBits read_mask(const AttentionFile& file, const TensorInfo& tensor) {
  const std::vector<int64_t>&q = file.find("q")->shape, &shape = tensor.shape;
  const std::vector<int64_t> full{q[0], q[2], q[1], file.find("k")->shape[1]};
  const auto is_shared_or_full = [&](size_t i) { return shape[i] == 1 || shape[i] == full[i]; };
  if (shape.size() != full.size() || !is_shared_or_full(0) || !is_shared_or_full(1) || shape[2] != full[2] ||
      shape[3] != full[3])
    throw InputError(
        "{}: 'mask' is {}, and the other tensors make [batch, heads, sq, sk] = {}, where batch and heads may be 1",
        file.path(), shape_text(shape), shape_text(full));
  MaskBits mask{shape[0], shape[1], shape[2], shape[3]};
  const std::vector<uint8_t> bytes = elements_in<uint8_t>(file, tensor);
  mask.words.resize(std::ssize(bytes) / mask.sk * mask.row_words());
  for (int64_t row = 0; row < std::ssize(bytes) / mask.sk; ++row)
    for (int64_t key = 0; key < mask.sk; ++key)
      if (bytes[row * mask.sk + key] != 0)
        mask.words[row * mask.row_words() + key / MaskBits::kWordBits] |= 1 << key % MaskBits::kWordBits;
  return mask;
}

}  // namespace

Tables read_tables(const AttentionFile& file) {
  auto tables = std::make_shared<FileTables>();
  for (const std::string& name : file.ignored()) {
    const TensorInfo& tensor = *file.stored().find(name);
    if (name == kMaskTensor && tensor.dtype == "BOOL")
      tables->mask = read_mask(file, tensor);
    else if (tensor.dtype == "I32" || tensor.dtype == "I64")
      tables->integers[name] = read_integers(file, tensor);
  }
  return {std::move(tables)};
}

bool reads_table(const Problem& problem, const std::string& name) {
  return problem.has_pair_rules() && PairRules::of(problem)->reads_table(name);
}

std::vector<TensorToWrite> tables_to_write(const Problem& problem, std::list<std::vector<std::byte>>& storage) {
  std::vector<TensorToWrite> tensors;
  if (!problem.tables.data) return tensors;
  for (const auto& [name, values] : problem.tables.data->integers)
    if (reads_table(problem, name))
      tensors.push_back({name, "I32", {std::ssize(values)}, std::as_bytes(std::span(values))});
  if (const std::optional<MaskBits>& mask = problem.tables.data->mask) {
    std::vector<std::byte>& bytes = storage.emplace_back();
    for (int64_t row = 0; row < mask->batch * mask->heads * problem.sq; ++row)
      for (int64_t key = 0; key < problem.sk; ++key)
        bytes.push_back(static_cast<std::byte>(
            mask->shows(row / problem.sq / mask->heads, row / problem.sq % mask->heads, row % problem.sq, key)));
    tensors.push_back({kMaskTensor, "BOOL", {mask->batch, mask->heads, problem.sq, problem.sk}, bytes});
  }
  return tensors;
}

}  // namespace fmha
