#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// TMA and cp.async need each row to start on this many bytes.
inline constexpr int64_t kRowAlignmentBytes = 16;

enum class Role : uint8_t {
  kInput,
  kOutput,
  kLengths,  ///< an input that the problem alone decides. Planners build it into their plans, so only plug-ins get it.
};

/// How a tensor lies on a device, beside the dense form that files and the reference have.
enum class Placement : uint8_t {
  kDense,
  kPaged,       ///< a pool of shuffled pages, [pages][page_size][heads][columns]
  kTransposed,  ///< [batch][heads][columns][tokens], with each row padded to kRowAlignmentBytes
  kAlias,       ///< in the buffer of another tensor, with that one's strides
  kPacked,      ///< the bytes of a packed cache, as [pages][page_size][1][bytes of a token]
  kScaleTiles,  ///< MXFP8's scales, as [batch][heads][tiles][bytes of a tile]
  kStrided,     ///< with gaps between its rows
};

/// One tensor of one problem, as a kernel is given it.
struct TensorSpec {
  std::string name;
  Role role;
  NumberFormat format;
  /// A letter for each dimension, from "bshd": batch (or page), token, head and column. A small table has none.
  std::string_view letters;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;  ///< in elements
  Placement placement = Placement::kDense;
  std::string_view title;  ///< what a message calls an output
  std::string alias;       ///< with kAlias: the tensor that has the buffer

  bool is_output() const { return role == Role::kOutput; }
  int64_t element_bytes() const { return format.bytes_of(1); }
  /// 0 for a dimension that it lacks.
  int64_t stride_of(char letter) const;
  /// From its first element to its last.
  int64_t bytes() const;
  /// With the padding of its last row too.
  int64_t padded_bytes() const;
  /// Whether each element lies where it does in `other`, which has the same shape.
  bool lies_like(const TensorSpec& other) const;

  /// Sets the strides for this order of the letters, outermost first. Rows that run along anything but the last
  /// dimension are padded for TMA, if the tensor has columns.
  void lay_out(std::string_view order);
};

/// Between two tensors of one shape, whatever their strides.
void copy_elements(const TensorSpec& from, std::span<const std::byte> from_bytes, const TensorSpec& to,
                   std::span<std::byte> to_bytes);

/// A row of an operation's table of tensors.
struct TensorKind {
  struct Dimension {
    std::string_view name;
    int64_t (*size)(const Problem&);
  };

  std::string_view name;
  Role role;
  std::vector<Dimension> dimensions;  ///< of the dense form
  NumberFormat (*format)(const Problem&);
  std::string_view letters;
  bool (*is_in)(const Problem&) = nullptr;               ///< null if every problem has it
  void (*place)(const Problem&, TensorSpec&) = nullptr;  ///< null if it is always dense
  std::string_view title;

  std::vector<int64_t> dense_shape(const Problem& problem) const;
  /// Such as "[batch, heads, sq]".
  std::string dimensions_text() const;
  TensorSpec spec(const Problem& problem) const;
};

}  // namespace fmha
