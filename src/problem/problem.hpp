#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/dtype.hpp"

namespace fmha {

enum class Mask : uint8_t {
  kNone,
  kCausal,         ///< the last query sees the last key
  kCausalTopLeft,  ///< the first query sees only the first key
};

enum class VLayout : uint8_t { kRow, kTransposed };

std::string_view name_of(Mask mask);
std::string_view name_of(VLayout layout);

/// What to compute. It knows no kernel.
struct Problem {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t sq = 1;
  int64_t sk = 1;
  int64_t hd = 64;
  int64_t hdv = 64;
  DType dtype = DType::kBf16;
  Mask mask = Mask::kNone;
  VLayout v_layout = VLayout::kRow;
  std::optional<double> scale;  ///< 1/sqrt(hd) if absent

  bool operator==(const Problem&) const = default;

  double softmax_scale() const;
  /// Query heads for each KV head.
  int64_t group() const { return heads / kv_heads; }
  /// Query i sees the keys up to i + diagonal(). With no mask it lies past the last key.
  int64_t diagonal() const;
  /// Query `row` sees the keys [0, visible_keys(row)).
  int64_t visible_keys(int64_t row) const;
};

/// A stable name, safe in a file name: "b1-h32-kv8-sq1-sk512-hd128-bf16", then whatever is not the default.
std::string id_of(const Problem& problem);

/// The least that any kernel must do.
struct Work {
  int64_t flops = 0;  ///< 2 (hd + hdv) for each visible (query, key) pair
  int64_t bytes = 0;  ///< each needed input and each output, once

  bool operator==(const Work&) const = default;
};

Work work_of(const Problem& problem);

}  // namespace fmha
