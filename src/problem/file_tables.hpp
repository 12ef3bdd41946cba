#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/math.hpp"

namespace fmha {

/// A file's `mask`, with a bit for each pair. `batch` and `heads` are 1 where all share it.
struct MaskBits {
  static constexpr int64_t kWordBits = 32;

  int64_t batch;
  int64_t heads;
  int64_t sq;
  int64_t sk;
  std::vector<int32_t> words;

  int64_t row_words() const { return ceil_div(sk, kWordBits); }
  bool shows(int64_t batch_index, int64_t head, int64_t query, int64_t key) const {
    const int64_t row = ((batch > 1 ? batch_index : 0) * heads + (heads > 1 ? head : 0)) * sq + query;
    return (words[row * row_words() + key / kWordBits] >> key % kWordBits & 1) != 0;
  }
};

struct FileTables {
  /// The integer tensors that mean nothing else, flattened. One is empty if it has no elements, or 32 bits cannot hold
  /// them.
  std::map<std::string, std::vector<int32_t>> integers;
  std::optional<MaskBits> mask;
};

}  // namespace fmha
