#pragma once

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <span>
#include <vector>

#include "check/tensors.hpp"

namespace fmha {

/// The keys that some rows of one sequence see: a range, and then a list. With lists, the rows are of one query.
class BlockKeys {
 public:
  BlockKeys(const Problem& problem, const Inputs& inputs, std::span<const RowId> rows)
      : range_{keys_of(std::ranges::min(rows, {}, &RowId::token), problem).begin,
               keys_of(std::ranges::max(rows, {}, &RowId::token), problem).end} {
    std::ranges::remove_copy(inputs.indices_of(rows[0]), std::back_inserter(listed_), kNoKey);
  }

  int64_t size() const { return range_.size() + std::ssize(listed_); }
  int64_t operator[](int64_t place) const {
    return place < range_.size() ? range_.begin + place : listed_[place - range_.size()];
  }
  /// The places of all that a row sees, given its own range.
  KeyRange places_of(KeyRange own) const {
    return {own.begin - range_.begin, own.end - range_.begin + std::ssize(listed_)};
  }

 private:
  KeyRange range_;
  std::vector<int32_t> listed_;
};

}  // namespace fmha
