#include "check/mx_file.hpp"

#include <algorithm>
#include <string>

#include "check/mx_blocks.hpp"
#include "core/error.hpp"

namespace fmha {
namespace {

std::string name_of_scales(char letter) { return letter + std::string("_block_scale"); }

}  // namespace

void require_mx_scales(const AttentionFile& file, const Problem& problem) {
  for (const char letter : {'q', 'k', 'v'}) {
    const std::string name = name_of_scales(letter);
    const std::vector<int64_t> shape = MxScales(problem, letter).dense_shape();
    const TensorInfo* tensor = file.find(name);
    if (tensor == nullptr || tensor->shape != shape || (tensor->dtype != "F8_E8M0" && tensor->dtype != "U8"))
      throw InputError(
          "{}: '{}' is {}, and in MXFP8 the other tensors make it F8_E8M0 or U8 {}, with a scale for each 32 {}",
          file.path(), name,
          tensor == nullptr ? "missing" : tensor->dtype + " " + file.shape_as_stored(name, tensor->shape),
          file.shape_as_stored(name, shape), letter == 'v' ? "keys" : "columns");
  }
}

void read_mx_tensors(const AttentionFile& file, Inputs& inputs) {
  for (MxTensor& tensor : inputs.mx) {
    file.read(*file.find(std::string{tensor.letter}), tensor.codes.bytes());
    const TensorInfo& stored = *file.find(name_of_scales(tensor.letter));
    Tensor scales(DType::kFp8, stored.shape);  // the file's sequences may be longer
    file.read(stored, scales.bytes());
    const int64_t per_sequence = tensor.scales.rows() / stored.shape[0];
    for (int64_t row = 0; row < tensor.scales.rows(); ++row)
      std::ranges::copy(scales.row_bytes(scales.row_index(row / per_sequence, 0, 0) + row % per_sequence),
                        tensor.scales.row(row).bytes().begin());
    dequantise_mx(tensor, inputs.values_of(tensor.letter));
    // A NaN that is in use is refused by its values. Kernels are promised finite scales for the other rows too.
    std::ranges::replace(tensor.scales.bytes(), kPoison, std::byte{0});
  }
}

}  // namespace fmha
