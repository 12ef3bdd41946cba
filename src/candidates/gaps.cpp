#include "candidates/gaps.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace fmha {

bool has_gaps(const Problem& problem) {
  return problem.is_paged() || problem.packed_cache || problem.v_layout == VLayout::kTransposed ||
         problem.strides != Strides::kDense;
}

Gaps gaps_for(const Declarations& declares) { return declares.tolerates_unseen_nan ? Gaps::kNan : Gaps::kZero; }

void fill_gaps(std::span<std::byte> bytes, Gaps gaps) {
  constexpr int64_t kBytesPerTask = 2 << 20;
  parallel_chunks(std::ssize(bytes), kBytesPerTask, [&](int64_t begin, int64_t end) {
    std::ranges::fill(bytes.subspan(begin, end - begin), gaps == Gaps::kNan ? kPoison : std::byte{0});
  });
}

}  // namespace fmha
