#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The order in memory of a tensor's dimensions, outermost first, such as "bhsd", by the tensor's name.
using Layouts = std::map<std::string, std::string, std::less<>>;

/// The order in which shapes and strides are listed, and in which the program keeps its tensors: batch, sequence,
/// head and column, but for the LSE.
constexpr std::string_view dimensions_of(std::string_view tensor) { return tensor == "lse" ? "bhs" : "bshd"; }

/// One tensor of a problem.
struct Operand {
  std::string name;
  std::string dtype;  ///< "bf16", "fp16", "fp8", "fp32" or "i32"
  int64_t element_bytes = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< in elements

  bool is_output() const { return name == "o" || name == "lse"; }
  /// Of a letter of `dimensions_of`; 0 for the columns of the LSE.
  int64_t stride_of(char dimension) const;
  /// From its first element to its last.
  int64_t bytes() const;
  /// With the padding of its last row too.
  int64_t padded_bytes() const;
  /// Whether each element lies where it does in `other`, which has the same shape.
  bool lies_like(const Operand& other) const;
};

/// Q, K, V, O, the LSE and the lengths, and whatever else this problem has.
std::vector<Operand> plugin_operands(const Problem& problem, const Layouts& layouts = {});

/// The buffers "q_lens" and "kv_lens", which an even batch has too.
std::vector<Workspace> length_tables(const Problem& problem);

/// Copies each element of `from` to its place in `to`, whose shape is no smaller.
void copy_elements(const Operand& from, std::span<const std::byte> from_bytes, const Operand& to,
                   std::span<std::byte> to_bytes);

}  // namespace fmha
