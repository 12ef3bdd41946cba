#include "check/tensor_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <utility>

#include "check/unused_rows.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

using Shape = std::vector<int64_t>;

/// A tensor's name in the file, and what its dimensions mean.
struct Role {
  std::string_view name;
  std::string_view dimensions;
  size_t rank;
};

constexpr Role kQ{"q", "[batch, sq, heads, hd]", 4};
constexpr Role kK{"k", "[batch, sk, kv_heads, hd]", 4};
constexpr Role kV{"v", "[batch, sk, kv_heads, hdv]", 4};
constexpr Role kO{"o", "[batch, sq, heads, hdv]", 4};
constexpr Role kLse{"lse", "[batch, heads, sq]", 3};
constexpr Role kSinks{"sinks", "[heads]", 1};
constexpr Role kIndices{"indices", "[batch, sq, topk]", 3};

constexpr std::array<std::pair<std::string_view, float Scales::*>, 3> kScales{
    {{"q_scale", &Scales::q}, {"k_scale", &Scales::k}, {"v_scale", &Scales::v}}};

constexpr int64_t kFileRowsPerChunk = 1 << 13;

std::string names_in(const SafetensorsFile& file) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> names;
  for (const TensorInfo& tensor : file.tensors()) names.push_back(fmt::format("'{}'", printable(tensor.name)));
  if (names.size() > kMostListed) {
    names.resize(kMostListed);
    names.emplace_back("...");
  }
  return names.empty() ? "none" : join(names, ", ");
}

const TensorInfo& require(const SafetensorsFile& file, const Role& role) {
  const TensorInfo* tensor = file.find(role.name);
  if (tensor == nullptr)
    throw InputError("{} has no tensor '{}' {}: it holds {}", file.path(), role.name, role.dimensions, names_in(file));
  if (tensor->shape.size() != role.rank)
    throw InputError("{}: '{}' is {}, of rank {}, and must be {}, of rank {}", file.path(), role.name,
                     shape_text(tensor->shape), tensor->shape.size(), role.dimensions, role.rank);
  if (tensor->bytes == 0) throw InputError("{}: '{}' is empty: {}", file.path(), role.name, shape_text(tensor->shape));
  return *tensor;
}

void require_shape(const SafetensorsFile& file, const Role& role, const Shape& expected) {
  const Shape& shape = require(file, role).shape;
  if (shape == expected) return;
  throw InputError("{}: '{}' is {}, and the other tensors make {} = {}{}", file.path(), role.name, shape_text(shape),
                   role.dimensions, shape_text(expected),
                   std::ranges::is_permutation(shape, expected) ? ": transpose it to that layout" : "");
}

DType dtype_of(const SafetensorsFile& file, const Role& role, const std::vector<DType>& allowed) {
  const std::string& stored = require(file, role).dtype;
  const std::optional<DType> dtype = dtype_from_safetensors(stored);
  if (dtype && std::ranges::count(allowed, *dtype) != 0) return *dtype;
  std::vector<std::string> names(allowed.size());
  std::ranges::transform(allowed, names.begin(), safetensors_dtype);
  throw InputError("{}: '{}' has dtype {} and must have {}: save it in the type that the kernel used", file.path(),
                   role.name, stored, join(names, " or "));
}

/// Whether a token has an effect.
using IsUsed = std::function<bool(int64_t batch, int64_t token)>;

void require_finite(const SafetensorsFile& file, const Role& role, const Tensor& tensor, const IsUsed& is_used) {
  const Shape& shape = tensor.shape();
  parallel_chunks(tensor.rows(), kFileRowsPerChunk, [&](int64_t begin, int64_t end) {
    std::vector<float> values(tensor.columns());
    for (int64_t row = begin; row < end; ++row) {
      const int64_t token = row / shape[2] % shape[1];
      if (!is_used(row / shape[2] / shape[1], token)) continue;
      tensor.read_row(row, values.data());
      const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
      if (bad == values.end()) continue;
      throw InputError("{}: {}{} is {}, and only padding, and keys that no query sees, may be", file.path(), role.name,
                       shape_text({row / shape[2] / shape[1], token, row % shape[2], bad - values.begin()}), *bad);
    }
  });
}

void read_sinks(const SafetensorsFile& file, Tensor& sinks) {
  require_shape(file, kSinks, sinks.shape());
  file.read(require(file, kSinks), sinks.bytes());
  for (int64_t head = 0; head < sinks.columns(); ++head)
    if (const float sink = sinks.at(0, head); !std::isfinite(sink))
      throw InputError("{}: sinks[{}] is {}, and must be finite; -1e4 has no effect", file.path(), head, sink);
}

Scales read_scales(const SafetensorsFile& file, const Problem& problem) {
  Scales scales;
  for (const auto& [name, field] : kScales) {
    const TensorInfo* tensor = file.find(name);
    if (tensor == nullptr && field == &Scales::v && problem.shared_kv) scales.v = scales.k;
    if (tensor == nullptr) continue;
    if (tensor->dtype != safetensors_dtype(DType::kFp32) || tensor->bytes != sizeof(float))
      throw InputError("{}: '{}' is {} {}, and must be one F32 for the whole tensor", file.path(), name, tensor->dtype,
                       shape_text(tensor->shape));
    float& scale = scales.*field;
    file.read(*tensor, std::as_writable_bytes(std::span(&scale, 1)));
    if (!std::isnormal(scale) || scale < 0)
      throw InputError("{}: '{}' is {}, and must be finite and above 0", file.path(), name, scale);
    if (scale != 1 && !problem.has_scales())
      throw InputError("{}: '{}' goes with K and V in fp8: multiply it into the tensor", file.path(), name);
  }
  constexpr double kWidest = 1e35;  // leaves room for the softmax's own scale
  if (scales.of_logits() < 1 / kWidest || scales.of_logits() > kWidest)
    throw InputError("{}: q_scale times k_scale is {:.3g}, and must be from {} to {} for a kernel to hold it in fp32",
                     file.path(), scales.of_logits(), 1 / kWidest, kWidest);
  return scales;
}

template <class Index>
std::vector<int64_t> read_indices_as(const SafetensorsFile& file, const TensorInfo& tensor) {
  std::vector<Index> stored(tensor.bytes / sizeof(Index));
  file.read(tensor, std::as_writable_bytes(std::span(stored)));
  return {stored.begin(), stored.end()};
}

void read_lists(const SafetensorsFile& file, const Problem& problem, Inputs& inputs) {
  require_shape(file, kIndices, {problem.batch, problem.sq, problem.topk});
  const TensorInfo& tensor = require(file, kIndices);
  const std::vector<int64_t> keys =
      tensor.dtype == "I64" ? read_indices_as<int64_t>(file, tensor) : read_indices_as<int32_t>(file, tensor);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    const RowId row{i / problem.topk / problem.sq, i / problem.topk % problem.sq};
    const int64_t key = is_padding(row, problem) ? kNoKey : keys[i];
    if (const int64_t length = problem.sequence(row.batch).sk; key < kNoKey || key >= length)
      throw InputError("{}: indices{} is {}, and must be -1 or below the sequence's {} keys", file.path(),
                       shape_text({row.batch, row.token, i % problem.topk}), key, length);
    inputs.indices[i] = static_cast<int32_t>(key);
  }
}

void require_shared(const SafetensorsFile& file, const Inputs& inputs) {
  bool same = inputs.scales.v == inputs.scales.k;
  for (int64_t row = 0; same && row < inputs.v.rows(); ++row)
    same = std::ranges::equal(inputs.v.row_bytes(row), inputs.k.row_bytes(row).first(inputs.v.row_bytes(row).size()));
  if (!same)
    throw InputError("{}: with --shared-kv, v must be k[..., :{}] and have the same scale", file.path(),
                     inputs.v.columns());
}

TensorToWrite entry_for(const Role& role, const Tensor& tensor) {
  return {std::string(role.name), std::string(safetensors_dtype(tensor.dtype())), tensor.shape(), tensor.bytes()};
}

}  // namespace

Problem problem_in(const SafetensorsFile& file, Problem problem) {
  const Shape& q = require(file, kQ).shape;
  const Shape& k = require(file, kK).shape;
  const Shape& v = require(file, kV).shape;
  problem.batch = q[0];
  problem.sq = q[1];
  problem.heads = q[2];
  problem.hd = q[3];
  problem.sk = k[1];
  problem.kv_heads = k[2];
  problem.hdv = v[3];
  problem.dtype = dtype_of(file, kQ, {DType::kBf16, DType::kFp16, DType::kFp8});
  problem.fp8_cache = problem.dtype != DType::kFp8 && require(file, kK).dtype == safetensors_dtype(DType::kFp8);
  for (const Role& role : {kK, kV}) dtype_of(file, role, {problem.kv_dtype()});
  require_shape(file, kK, {problem.batch, problem.sk, problem.kv_heads, problem.hd});
  if (v[1] != problem.sk && v[3] == problem.sk) problem.hdv = v[1] * v[2] / problem.kv_heads;  // to name a transpose
  require_shape(file, kV, {problem.batch, problem.sk, problem.kv_heads, problem.hdv});
  if (problem.heads % problem.kv_heads != 0)
    throw InputError("{}: q has {} heads, which k's {} do not divide. The layout must be {}{}", file.path(),
                     problem.heads, problem.kv_heads, kQ.dimensions,
                     q[1] % k[1] == 0 ? "; these look like [batch, heads, tokens, hd]: save x.transpose(1, 2)" : "");
  problem.sinks = file.find(kSinks.name) != nullptr;
  if (problem.sinks) {
    dtype_of(file, kSinks, {DType::kFp32});
    require_shape(file, kSinks, {problem.heads});
  }
  if (const TensorInfo* indices = file.find(kIndices.name)) {
    problem.topk = require(file, kIndices).shape[2];
    require_shape(file, kIndices, {problem.batch, problem.sq, problem.topk});
    if (indices->dtype != "I32" && indices->dtype != "I64")
      throw InputError("{}: 'indices' has dtype {} and must have I32 or I64", file.path(), indices->dtype);
  }
  return problem;
}

void read_inputs(const SafetensorsFile& file, const Problem& problem, Inputs& inputs) {
  const auto read = [&](const Role& role, Tensor& tensor, const IsUsed& is_used) {
    require_shape(file, role, tensor.shape());
    dtype_of(file, role, {tensor.dtype()});
    file.read(require(file, role), tensor.bytes());
    require_finite(file, role, tensor, is_used);
  };
  if (problem.has_lists()) read_lists(file, problem, inputs);
  const std::vector<bool> used = keys_in_use(problem, inputs);
  const IsUsed is_seen = [&](int64_t batch, int64_t key) { return used[batch * problem.sk + key]; };
  read(kQ, inputs.q, [&](int64_t batch, int64_t token) { return !is_padding({batch, token}, problem); });
  read(kK, inputs.k, is_seen);
  read(kV, inputs.v, is_seen);
  inputs.scales = read_scales(file, problem);
  if (problem.shared_kv) require_shared(file, inputs);
  if (inputs.sinks) read_sinks(file, *inputs.sinks);
}

Outputs read_outputs(const SafetensorsFile& file, const Problem& problem) {
  Outputs outputs(problem, dtype_of(file, kO, {problem.o_dtype(), DType::kFp32}));
  require_shape(file, kO, outputs.o.shape());
  file.read(require(file, kO), outputs.o.bytes());
  if (file.find(kLse.name) == nullptr) {
    outputs.lse.reset();
    return outputs;
  }
  dtype_of(file, kLse, {DType::kFp32});
  require_shape(file, kLse, outputs.lse->shape());
  file.read(require(file, kLse), outputs.lse->bytes());
  return outputs;
}

void write_tensors(const std::string& path, const Problem& problem, const Inputs& inputs, const Outputs& outputs,
                   TensorMetadata metadata) {
  std::vector<TensorToWrite> tensors;
  if (inputs.sinks) tensors.push_back(entry_for(kSinks, *inputs.sinks));
  if (problem.has_scales())
    for (const auto& [name, field] : kScales)
      tensors.push_back({std::string(name), "F32", {1}, std::as_bytes(std::span(&(inputs.scales.*field), 1))});
  if (problem.has_lists())
    tensors.push_back({std::string(kIndices.name),
                       "I32",
                       {problem.batch, problem.sq, problem.topk},
                       std::as_bytes(std::span(inputs.indices))});
  if (outputs.lse) tensors.push_back(entry_for(kLse, *outputs.lse));  // the widest type first keeps all aligned
  tensors.insert(tensors.end(),
                 {entry_for(kO, outputs.o), entry_for(kQ, inputs.q), entry_for(kK, inputs.k), entry_for(kV, inputs.v)});
  metadata["mask"] = name_of(problem.mask);
  if (problem.scale) metadata["scale"] = fmt::format("{}", *problem.scale);
  if (problem.window) metadata["window"] = std::to_string(*problem.window);
  if (problem.softcap) metadata["softcap"] = fmt::format("{}", *problem.softcap);
  if (problem.shared_kv) metadata["shared-kv"] = "true";
  if (problem.is_ragged()) {
    metadata["q-lens"] = comma_list(problem.q_lens);
    metadata["kv-lens"] = comma_list(problem.kv_lens);
  }
  write_safetensors(path, tensors, metadata);
}

}  // namespace fmha
