#include "sim/machine/undo_log.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fmha::sim {

UndoLog::Page UndoLog::copy_of(Range range) {
  const uint64_t size = range.end - range.begin;
  const std::byte* data = memory_.locate(range.begin, size);
  const bool is_uniform = std::memcmp(data, data + 1, size - 1) == 0;
  return {size, {data, data + (is_uniform ? 1 : size)}};
}

UndoLog::Range UndoLog::keep(uint64_t address) {
  const uint64_t page = address / kPageBytes * kPageBytes;
  const Range range{std::max(page, memory_.start_near(address).value_or(page)),
                    std::min(page + kPageBytes, address + memory_.bytes_from(address))};
  const std::scoped_lock lock(mutex_);
  if (!pages_.contains(range.begin)) pages_.emplace(range.begin, copy_of(range));
  return range;
}

void UndoLog::swap() {
  for (auto& [address, page] : pages_) {
    const Page kept = std::exchange(page, copy_of({address, address + page.size}));
    std::byte* data = memory_.locate(address, kept.size);
    if (kept.bytes.size() == 1)
      std::fill_n(data, kept.size, kept.bytes.front());
    else
      std::ranges::copy(kept.bytes, data);
  }
}

}  // namespace fmha::sim
