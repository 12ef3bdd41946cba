#include "check/tensor_file.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <list>
#include <utility>

#include "check/mx_file.hpp"
#include "check/nvfp4_file.hpp"
#include "check/packed_file.hpp"
#include "check/packing.hpp"
#include "check/table_file.hpp"
#include "check/unused_rows.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "problem/axes.hpp"
#include "problem/file_tables.hpp"

namespace fmha {
namespace {

using Shape = std::vector<int64_t>;

const TensorKind& kind_named(std::string_view name) { return backward_pass().tensor(name); }

constexpr std::array<std::pair<std::string_view, float Scales::*>, 3> kScales{
    {{"q_scale", &Scales::q}, {"k_scale", &Scales::k}, {"v_scale", &Scales::v}}};

constexpr int64_t kFileRowsPerChunk = 1 << 13;

std::string some_of(std::vector<std::string> names) {
  constexpr size_t kMaxListed = 8;
  for (std::string& name : names) name = fmt::format("'{}'", printable(name));
  if (names.size() > kMaxListed) {
    names.resize(kMaxListed);
    names.emplace_back("...");
  }
  return names.empty() ? "none" : join(names, ", ");
}

std::string names_in(const AttentionFile& file) {
  std::vector<std::string> names;
  for (const TensorInfo& tensor : file.stored().tensors()) names.push_back(tensor.name);
  return some_of(std::move(names));
}

const TensorInfo& require(const AttentionFile& file, std::string_view name) {
  const TensorInfo* tensor = file.find(name);
  if (tensor == nullptr)
    throw InputError("{} has no tensor '{}' {}: it holds {}", file.path(), name, file.dimensions_as_stored(name),
                     names_in(file));
  if (tensor->shape.size() != kind_named(name).dimensions.size())
    throw InputError("{}: '{}' is {}, of rank {}, and must be {}, of rank {}", file.path(), name,
                     shape_text(tensor->shape), tensor->shape.size(), file.dimensions_as_stored(name),
                     kind_named(name).dimensions.size());
  if (tensor->bytes == 0) throw InputError("{}: '{}' is empty: {}", file.path(), name, shape_text(tensor->shape));
  return *tensor;
}

/// Whether the shapes fit each other with heads before tokens, where the file is read the other way round.
bool fits_heads_first(const AttentionFile& file) {
  const TensorInfo *q = file.find("q"), *k = file.find("k"), *v = file.find("v"), *lse = file.find("lse");
  const auto has_rank_4 = [](const TensorInfo* tensor) {
    return tensor && tensor->shape.size() == 4 && tensor->bytes > 0;
  };
  if (file.layout() != FileLayout::kBshd || !has_rank_4(q) || !has_rank_4(k) || !has_rank_4(v)) return false;
  const auto starts_alike = [](const Shape& one, const Shape& other) {
    return other.size() >= 3 && std::equal(one.begin(), one.begin() + 3, other.begin());
  };
  return q->shape[1] % k->shape[1] == 0 && starts_alike(k->shape, v->shape) &&
         (file.find("o") == nullptr || starts_alike(q->shape, file.find("o")->shape)) &&
         (lse == nullptr || starts_alike(q->shape, lse->shape));
}

constexpr const char* kHeadsFirstAdvice = "If the file is [batch, heads, tokens, hd], add --layout bhsd";

constexpr const char* kScalesInRowsAdvice =
    ". Each key's scales must lie in its own bytes, and FlashMLA kept V4.1's at the end of the page until 2026-09-30";

/// An LSE of [batch, sq, heads] looks the same as a file with heads first, so that case gets both remedies.
std::string advice_on(const AttentionFile& file, const Shape& shape, const Shape& expected) {
  if (!std::ranges::is_permutation(shape, expected)) return "";
  if (!fits_heads_first(file)) return ": transpose it to that layout";
  return fmt::format(". {}; if not, transpose this tensor", kHeadsFirstAdvice);
}

void require_shape(const AttentionFile& file, std::string_view name, const Problem& problem) {
  const Shape expected = kind_named(name).dense_shape(problem);
  const Shape& shape = require(file, name).shape;
  if (shape == expected) return;
  throw InputError("{}: '{}' is {}, and the other tensors make {} = {}{}", file.path(), name,
                   file.shape_as_stored(name, shape), file.dimensions_as_stored(name),
                   file.shape_as_stored(name, expected), advice_on(file, shape, expected));
}

DType dtype_of(const AttentionFile& file, std::string_view name, const std::vector<DType>& allowed) {
  const std::string& stored = require(file, name).dtype;
  const std::optional<DType> dtype = dtype_from_safetensors(stored);
  if (dtype && std::ranges::count(allowed, *dtype) != 0) return *dtype;
  std::vector<std::string> names(allowed.size());
  std::ranges::transform(allowed, names.begin(), safetensors_dtype);
  throw InputError("{}: '{}' has dtype {} and must have {}: save it in the type that the kernel used", file.path(),
                   name, stored, join(names, " or "));
}

/// Whether a token has an effect.
using IsUsed = std::function<bool(int64_t batch, int64_t token)>;

void require_finite(const AttentionFile& file, std::string_view name, const Tensor& tensor, const IsUsed& is_used,
                    std::string_view advice = "") {
  const Shape& shape = tensor.shape();
  parallel_chunks(tensor.rows(), kFileRowsPerChunk, [&](int64_t begin, int64_t end) {
    std::vector<float> values(tensor.columns());
    for (int64_t row = begin; row < end; ++row) {
      const int64_t token = row / shape[2] % shape[1];
      if (!is_used(row / shape[2] / shape[1], token)) continue;
      tensor.read_row(row, values.data());
      const auto bad = std::ranges::find_if_not(values, [](float value) { return std::isfinite(value); });
      if (bad == values.end()) continue;
      throw InputError("{}: {}{} is {}, and only padding, and keys that no query sees, may be{}", file.path(), name,
                       shape_text({row / shape[2] / shape[1], token, row % shape[2], bad - values.begin()}), *bad,
                       advice);
    }
  });
}

void read_finite(const AttentionFile& file, std::string_view name, const Problem& problem, Tensor& tensor,
                 const IsUsed& is_used) {
  require_shape(file, name, problem);
  dtype_of(file, name, {tensor.dtype()});
  file.read(require(file, name), tensor.bytes());
  require_finite(file, name, tensor, is_used);
}

void read_sinks(const AttentionFile& file, const Problem& problem, Tensor& sinks) {
  require_shape(file, "sinks", problem);
  file.read(require(file, "sinks"), sinks.bytes());
  for (int64_t head = 0; head < sinks.columns(); ++head)
    if (const float sink = sinks.at(0, head); std::isnan(sink) || (problem.is_backward() && std::isinf(sink)))
      throw InputError("{}: sinks[{}] is {}, and must be {}; -1e4 has no effect", file.path(), head, sink,
                       problem.is_backward() ? "finite in a backward pass" : "a number");
}

Scales read_scales(const AttentionFile& file, const Problem& problem) {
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
      throw InputError("{}: '{}' goes with K and V in fp8 or NVFP4: multiply it into the tensor", file.path(), name);
  }
  constexpr double kWidest = 1e35;  // leaves room for the softmax's own scale
  if (scales.of_logits() < 1 / kWidest || scales.of_logits() > kWidest)
    throw InputError("{}: q_scale times k_scale is {:.3g}, and must be from {} to {} for a kernel to hold it in fp32",
                     file.path(), scales.of_logits(), 1 / kWidest, kWidest);
  return scales;
}

template <class Index>
std::vector<int64_t> read_integers_as(const AttentionFile& file, const TensorInfo& tensor) {
  std::vector<Index> stored(tensor.bytes / sizeof(Index));
  file.read(tensor, std::as_writable_bytes(std::span(stored)));
  return {stored.begin(), stored.end()};
}

void require_integers(const AttentionFile& file, const TensorInfo& tensor) {
  if (tensor.dtype != "I32" && tensor.dtype != "I64")
    throw InputError("{}: '{}' has dtype {} and must have I32 or I64", file.path(), tensor.name, tensor.dtype);
}

std::vector<int64_t> integers_in(const AttentionFile& file, const TensorInfo& tensor) {
  require_integers(file, tensor);
  return tensor.dtype == "I64" ? read_integers_as<int64_t>(file, tensor) : read_integers_as<int32_t>(file, tensor);
}

/// The indices of each query in the tensor of this name.
int64_t list_length(const AttentionFile& file, std::string_view name) {
  const TensorInfo& tensor = require(file, name);
  require_integers(file, tensor);
  return tensor.shape[2];
}

/// For each query, how many entries of its list count. A file gives that for each sequence or for each query.
std::vector<int64_t> read_list_lengths(const AttentionFile& file, std::string_view name, const Problem& problem,
                                       int64_t topk) {
  std::vector<int64_t> lengths(problem.batch * problem.sq, topk);
  const TensorInfo* tensor = file.find(name);
  if (tensor == nullptr) return lengths;
  const Shape& shape = tensor->shape;
  const bool of_queries = shape.size() == 2 && shape[0] == problem.batch && shape[1] >= problem.sq;
  if (!of_queries && shape != Shape{problem.batch})
    throw InputError("{}: '{}' is {}, and must be [batch] = [{}] or [batch, sq] = {}", file.path(), name,
                     shape_text(shape), problem.batch, shape_text({problem.batch, problem.sq}));
  const std::vector<int64_t> stored = integers_in(file, *tensor);
  for (int64_t query = 0; query < std::ssize(lengths); ++query) {
    const RowId row{query / problem.sq, query % problem.sq};
    lengths[query] = is_padding(row, problem) ? 0 : stored[of_queries ? row.batch * shape[1] + row.token : row.batch];
    if (lengths[query] < 0 || lengths[query] > topk)
      throw InputError("{}: '{}' holds {}, and a list has from 0 to {} entries", file.path(), name, lengths[query],
                       topk);
  }
  return lengths;
}

void read_indices(const AttentionFile& file, const Problem& problem, bool is_extra, Inputs& inputs) {
  const char* name = is_extra ? "extra_indices" : "indices";
  const int64_t topk = is_extra ? problem.extra_topk : problem.topk;
  require_shape(file, name, problem);
  const std::vector<int64_t> keys = integers_in(file, require(file, name));
  const std::vector<int64_t> lengths =
      read_list_lengths(file, is_extra ? "extra_topk_length" : "topk_length", problem, topk);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    const RowId row{i / topk / problem.sq, i / topk % problem.sq};
    const int64_t key = is_padding(row, problem) || i % topk >= lengths[i / topk] ? kNoKey : keys[i];
    if (const int64_t length = is_extra ? problem.extra_sk : problem.sequence(row.batch).sk;
        key < kNoKey || key >= length)
      throw InputError("{}: {}{} is {}, and must be -1 or below the sequence's {} keys", file.path(), name,
                       shape_text({row.batch, row.token, i % topk}), key, length);
    inputs.indices_of(row)[(is_extra ? problem.topk : 0) + i % topk] =
        static_cast<int32_t>(is_extra && key != kNoKey ? problem.sk + key : key);
  }
}

void require_shared(const AttentionFile& file, const Inputs& inputs) {
  bool same = inputs.scales.v == inputs.scales.k;
  for (int64_t row = 0; same && row < inputs.v.rows(); ++row)
    same = std::ranges::equal(inputs.v.row_bytes(row), inputs.k.row_bytes(row).first(inputs.v.row_bytes(row).size()));
  if (!same)
    throw InputError("{}: with --shared-kv, v must be k[..., :{}] and have the same scale", file.path(),
                     inputs.v.columns());
}

TensorToWrite entry_for(std::string_view name, const Tensor& tensor) {
  return {std::string(name), std::string(safetensors_dtype(tensor.dtype())), tensor.shape(), tensor.bytes()};
}

void take_plain_cache(const AttentionFile& file, Problem& problem) {
  const Shape& k = require(file, "k").shape;
  const Shape& v = require(file, "v").shape;
  problem.sk = k[1];
  problem.kv_heads = k[2];
  problem.hdv = v[3];
  problem.fp8_cache = problem.dtype != DType::kFp8 && require(file, "k").dtype == safetensors_dtype(DType::kFp8);
  for (std::string_view name : {"k", "v"}) dtype_of(file, name, {problem.kv_dtype()});
  require_shape(file, "k", problem);
  if (v[1] != problem.sk && v[3] == problem.sk) problem.hdv = v[1] * v[2] / problem.kv_heads;  // to name a transpose
  require_shape(file, "v", problem);
  if (problem.heads % problem.kv_heads != 0)
    throw InputError("{}: q has {} heads, which k's {} do not divide. The layout must be {}{}", file.path(),
                     problem.heads, problem.kv_heads, file.dimensions_as_stored("q"),
                     fits_heads_first(file) ? fmt::format(". {}", kHeadsFirstAdvice) : "");
}

}  // namespace

Problem problem_in(const AttentionFile& file, Problem problem) {
  const Shape& q = require(file, "q").shape;
  require(file, "k");
  problem.batch = q[0];
  problem.sq = q[1];
  problem.heads = q[2];
  problem.hd = q[3];
  problem.dtype = dtype_of(file, "q", {DType::kBf16, DType::kFp16, DType::kFp8});
  const bool has_extra_cache = file.find("extra_k") != nullptr || file.find("extra_indices") != nullptr;
  if (has_extra_cache) require(file, "extra_k");
  const bool has_block_scales = file.find("k_block_scale") != nullptr || file.find("v_block_scale") != nullptr;
  problem.mxfp8 = file.find("q_block_scale") != nullptr || (has_block_scales && problem.dtype == DType::kFp8);
  if (problem.mxfp8) dtype_of(file, "q", {DType::kFp8});
  const bool is_nvfp4 = has_block_scales && !problem.mxfp8;
  for (const char* name : {"v", "k_block_scale", "v_block_scale"})
    if (is_nvfp4) require(file, name);
  if (is_nvfp4)
    take_nvfp4_cache(file, problem);
  else if (has_extra_cache || holds_packed_cache(file, problem.hd))
    take_packed_caches(file, problem);
  else
    take_plain_cache(file, problem);
  if (problem.mxfp8) require_mx_scales(file, problem);
  problem.sinks = file.find("sinks") != nullptr;
  if (problem.sinks) {
    dtype_of(file, "sinks", {DType::kFp32});
    require_shape(file, "sinks", problem);
  }
  if (has_extra_cache || file.find("indices") != nullptr) {
    problem.topk = list_length(file, "indices");
    require_shape(file, "indices", problem);
  }
  if (has_extra_cache) {
    problem.extra_topk = list_length(file, "extra_indices");
    require_shape(file, "extra_indices", problem);
  }
  problem.tables = read_tables(file);
  problem.mask_tensor = problem.tables.data->mask.has_value();
  return problem;
}

std::string layout_doubt(const AttentionFile& file, const Problem& problem) {
  if (!fits_heads_first(file) || (problem.heads <= problem.sq && problem.kv_heads <= problem.sk)) return "";
  return fmt::format("{} is read as {} queries and {} keys, with {} heads. {}", file.path(), problem.sq, problem.sk,
                     problem.heads, kHeadsFirstAdvice);
}

std::string note_on_ignored(const AttentionFile& file, std::span<const Problem> problems) {
  std::vector<std::string> names = file.ignored();
  for (const Problem& problem : problems)
    std::erase_if(names, [&](const std::string& name) { return reads_table(problem, name); });
  return names.empty() ? "" : fmt::format("these tensors of {} are ignored: {}", file.path(), some_of(names));
}

void read_inputs(const AttentionFile& file, const Problem& problem, Inputs& inputs) {
  if (problem.has_topk()) read_indices(file, problem, false, inputs);
  if (problem.has_extra_cache()) read_indices(file, problem, true, inputs);
  const std::vector<bool> used = keys_in_use(problem, inputs);
  const IsUsed is_seen = [&](int64_t batch, int64_t key) { return used[batch * problem.all_keys() + key]; };
  const IsUsed is_query = [&](int64_t batch, int64_t token) { return !is_padding({batch, token}, problem); };
  if (!problem.mxfp8) read_finite(file, "q", problem, inputs.q, is_query);
  if (problem.mxfp8) {
    for (const char* name : {"q", "k", "v"}) require_shape(file, name, problem);
    read_mx_tensors(file, inputs);
    for (const char letter : {'q', 'k', 'v'})
      require_finite(file, fmt::format("with its scales, {}", letter), inputs.values_of(letter),
                     letter == 'q' ? is_query : is_seen);
  } else if (problem.packed_cache) {
    read_packed_caches(file, problem, used, inputs);
    require_finite(file, problem.has_extra_cache() ? "unpacked, and with extra_k after it, k" : "unpacked, k", inputs.k,
                   is_seen, problem.packed_cache == CacheFormat::kDeepSeekV41 ? kScalesInRowsAdvice : "");
  } else if (problem.nvfp4_cache) {
    read_nvfp4_cache(file, problem, inputs);
    require_finite(file, "unpacked, k", inputs.k, is_seen);
    require_finite(file, "unpacked, v", inputs.v, is_seen);
  } else {
    read_finite(file, "k", problem, inputs.k, is_seen);
    read_finite(file, "v", problem, inputs.v, is_seen);
  }
  inputs.scales = read_scales(file, problem);
  if (problem.shared_kv) require_shared(file, inputs);
  if (inputs.sinks) read_sinks(file, problem, *inputs.sinks);
}

Outputs read_outputs(const AttentionFile& file, const Problem& problem) {
  Outputs outputs(problem, dtype_of(file, "o", {problem.o_dtype(), DType::kFp32}));
  require_shape(file, "o", problem);
  file.read(require(file, "o"), outputs.o.bytes());
  if (file.find("lse") == nullptr) {
    outputs.lse.reset();
    return outputs;
  }
  dtype_of(file, "lse", {DType::kFp32});
  require_shape(file, "lse", problem);
  file.read(require(file, "lse"), outputs.lse->bytes());
  return outputs;
}

void read_output_gradient(const AttentionFile& file, const Problem& problem, Tensor& d_o) {
  read_finite(file, "do", problem, d_o,
              [&](int64_t batch, int64_t token) { return !is_padding({batch, token}, problem); });
}

std::optional<Tensor> read_output(const AttentionFile& file, std::string_view name, const Problem& problem) {
  if (file.find(name) == nullptr) return std::nullopt;
  require_shape(file, name, problem);
  Tensor tensor(dtype_of(file, name, {problem.o_dtype(), DType::kFp32}), kind_named(name).dense_shape(problem));
  file.read(require(file, name), tensor.bytes());
  return tensor;
}

void write_tensors(const std::string& path, const Problem& problem, const Inputs& inputs, const Outputs& outputs,
                   TensorMetadata metadata, const std::map<std::string, const Tensor*>& more) {
  std::vector<TensorToWrite> tensors;
  if (inputs.sinks) tensors.push_back(entry_for("sinks", *inputs.sinks));
  if (problem.has_scales())
    for (const auto& [name, field] : kScales)
      tensors.push_back({std::string(name), "F32", {1}, std::as_bytes(std::span(&(inputs.scales.*field), 1))});
  std::list<std::vector<int32_t>> lists;
  for (const PackedCache& cache : packed_caches(problem))
    if (cache.topk > 0)
      tensors.push_back({cache.name("indices"),
                         "I32",
                         {problem.batch, problem.sq, cache.topk},
                         std::as_bytes(std::span(lists.emplace_back(cache.own_indices(problem, inputs.indices))))});
  if (problem.has_topk() && !problem.packed_cache)
    tensors.push_back(
        {"indices", "I32", kind_named("indices").dense_shape(problem), std::as_bytes(std::span(inputs.indices))});
  if (outputs.lse) tensors.push_back(entry_for("lse", *outputs.lse));  // the widest type first keeps all aligned
  tensors.push_back(entry_for("o", outputs.o));
  for (const MxTensor& tensor : inputs.mx) {
    tensors.push_back(entry_for(std::string{tensor.letter}, tensor.codes));
    tensors.push_back(
        {fmt::format("{}_block_scale", tensor.letter), "U8", tensor.scales.shape(), tensor.scales.bytes()});
  }
  if (!problem.mxfp8) tensors.push_back(entry_for("q", inputs.q));
  if (!problem.mxfp8 && !problem.has_block_scales())
    tensors.insert(tensors.end(), {entry_for("k", inputs.k), entry_for("v", inputs.v)});
  std::list<std::vector<std::byte>> parts;
  for (const PackedTensor& packed : problem.nvfp4_cache ? packed_tensors(problem) : std::vector<PackedTensor>{})
    for (const bool scales : {false, true})
      tensors.push_back(
          {fmt::format("{}{}", packed.is_v ? "v" : "k", scales ? "_block_scale" : ""),
           std::string(scales ? safetensors_dtype(DType::kFp8) : "U8"),
           {problem.batch, problem.sk, problem.kv_heads, scales ? packed.layout.blocks() : packed.layout.scales_offset},
           parts.emplace_back(nvfp4_part(packed.layout.columns, inputs.packed[packed.index].bytes(), scales))});
  std::list<Tensor> pools;
  for (const PackedCache& cache : packed_caches(problem)) {
    const Tensor& pages = pools.emplace_back(pages_for_file(cache, inputs.packed[cache.is_extra]));
    tensors.push_back({cache.name("k"), "U8", pages.shape(), pages.bytes()});
  }
  for (const auto& [name, tensor] : more)
    tensors.insert(tensor->dtype() == DType::kFp32 ? tensors.begin() : tensors.end(), entry_for(name, *tensor));
  for (const TensorToWrite& table : tables_to_write(problem, parts))
    tensors.insert(table.dtype == "I32" ? tensors.begin() : tensors.end(), table);
  for (const Axis& axis : axes())
    if (axis.in_file == Axis::InFile::kMetadata && (!axis.is_default(problem) || axis.name == "mask"))
      metadata[axis.flag()] = axis.text(problem);
  write_safetensors(path, tensors, metadata);
}

}  // namespace fmha
