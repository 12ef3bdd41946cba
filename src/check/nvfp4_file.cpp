#include "check/nvfp4_file.hpp"

#include <algorithm>
#include <string>

#include "check/packing.hpp"
#include "core/error.hpp"

namespace fmha {
namespace {

/// Into each row of `tokens`, from byte `first` on. The file's sequences may be longer.
void read_into_rows(const AttentionFile& file, const std::string& name, int64_t first, Tensor& tokens) {
  const TensorInfo& stored = *file.find(name);
  Tensor part(DType::kFp8, stored.shape);
  file.read(stored, part.bytes());
  const int64_t per_sequence = tokens.rows() / tokens.shape()[0];
  for (int64_t row = 0; row < tokens.rows(); ++row)
    std::ranges::copy(part.row_bytes(part.row_index(row / per_sequence, 0, 0) + row % per_sequence),
                      tokens.row(row).bytes().begin() + first);
}

}  // namespace

void take_nvfp4_cache(const AttentionFile& file, Problem& problem) {
  problem.nvfp4_cache = true;
  problem.sk = file.find("k")->shape[1];
  problem.kv_heads = file.find("k")->shape[2];
  problem.hdv = 2 * file.find("v")->shape[3];
  const auto expect = [&](std::string_view name, std::string_view dtype, int64_t bytes) {
    const TensorInfo& tensor = *file.find(name);
    const std::vector<int64_t> shape{problem.batch, problem.sk, problem.kv_heads, bytes};
    if (tensor.shape != shape || (tensor.dtype != dtype && tensor.dtype != "U8"))
      throw InputError("{}: '{}' is {} {}, and in an NVFP4 cache the other tensors make it {} {}", file.path(), name,
                       tensor.dtype, file.shape_as_stored(name, tensor.shape), dtype,
                       file.shape_as_stored(name, shape));
  };
  expect("k", "U8", problem.hd / 2);
  expect("v", "U8", problem.hdv / 2);
  expect("k_block_scale", safetensors_dtype(DType::kFp8), problem.hd / kNvfp4BlockColumns);
  expect("v_block_scale", safetensors_dtype(DType::kFp8), problem.hdv / kNvfp4BlockColumns);
}

void read_nvfp4_cache(const AttentionFile& file, const Problem& problem, Inputs& inputs) {
  for (const PackedTensor& packed : packed_tensors(problem)) {
    const std::string name = packed.is_v ? "v" : "k";
    read_into_rows(file, name, 0, inputs.packed[packed.index]);
    read_into_rows(file, name + "_block_scale", packed.layout.scales_offset, inputs.packed[packed.index]);
  }
  unpack_keys(problem, inputs);
}

}  // namespace fmha
