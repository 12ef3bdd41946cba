#include "check/tensor_file.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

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

constexpr int64_t kRowsPerChunk = 1 << 13;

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

/// The tokens of a sequence that have an effect.
using UsedTokens = KeyRange (*)(const Sequence&);

void require_finite(const SafetensorsFile& file, const Role& role, const Tensor& tensor, const Problem& problem,
                    UsedTokens used) {
  const Shape& shape = tensor.shape();
  parallel_chunks(tensor.rows(), kRowsPerChunk, [&](int64_t begin, int64_t end) {
    std::vector<float> values(tensor.columns());
    for (int64_t row = begin; row < end; ++row) {
      const int64_t token = row / shape[2] % shape[1];
      if (!used(problem.sequence(row / shape[2] / shape[1])).contains(token)) continue;
      tensor.read_row(row, values.data());
      const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
      if (bad == values.end()) continue;
      throw InputError("{}: {}{} is {}, and only padding, and keys that no query sees, may be", file.path(), role.name,
                       shape_text({row / shape[2] / shape[1], token, row % shape[2], bad - values.begin()}), *bad);
    }
  });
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
  problem.dtype = dtype_of(file, kQ, {DType::kBf16, DType::kFp16});
  for (const Role& role : {kK, kV}) dtype_of(file, role, {problem.dtype});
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
  return problem;
}

void read_inputs(const SafetensorsFile& file, const Problem& problem, Inputs& inputs) {
  const auto read = [&](const Role& role, Tensor& tensor, UsedTokens used) {
    require_shape(file, role, tensor.shape());
    dtype_of(file, role, {tensor.dtype()});
    file.read(require(file, role), tensor.bytes());
    require_finite(file, role, tensor, problem, used);
  };
  const UsedTokens seen_keys = [](const Sequence& sequence) { return sequence.seen_keys(); };
  read(kQ, inputs.q, [](const Sequence& sequence) { return KeyRange{0, sequence.sq}; });
  read(kK, inputs.k, seen_keys);
  read(kV, inputs.v, seen_keys);
  if (!inputs.sinks) return;
  require_shape(file, kSinks, inputs.sinks->shape());
  file.read(require(file, kSinks), inputs.sinks->bytes());
  for (int64_t head = 0; head < problem.heads; ++head)
    if (const double sink = *inputs.sink_of(head); !std::isfinite(sink))
      throw InputError("{}: sinks[{}] is {}, and must be finite; -1e4 has no effect", file.path(), head, sink);
}

Outputs read_outputs(const SafetensorsFile& file, const Problem& problem) {
  Outputs outputs(problem, dtype_of(file, kO, {problem.dtype, DType::kFp32}));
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
  if (outputs.lse) tensors.push_back(entry_for(kLse, *outputs.lse));  // the widest type first keeps all aligned
  tensors.insert(tensors.end(),
                 {entry_for(kO, outputs.o), entry_for(kQ, inputs.q), entry_for(kK, inputs.k), entry_for(kV, inputs.v)});
  metadata["mask"] = name_of(problem.mask);
  if (problem.scale) metadata["scale"] = fmt::format("{}", *problem.scale);
  if (problem.window) metadata["window"] = std::to_string(*problem.window);
  if (problem.softcap) metadata["softcap"] = fmt::format("{}", *problem.softcap);
  if (problem.is_ragged()) {
    metadata["q-lens"] = comma_list(problem.q_lens);
    metadata["kv-lens"] = comma_list(problem.kv_lens);
  }
  write_safetensors(path, tensors, metadata);
}

}  // namespace fmha
