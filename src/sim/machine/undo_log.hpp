#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

#include "sim/machine/global_memory.hpp"

namespace fmha::sim {

/// What the pages of global memory held before a launch first wrote to them.
class UndoLog {
 public:
  static constexpr uint64_t kPageBytes = 16 << 10;

  struct Range {
    uint64_t begin = 0;
    uint64_t end = 0;
  };

  /// For one thread. It remembers recent pages, so that most writes take no lock.
  class Keeper {
   public:
    explicit Keeper(UndoLog& log) : log_(log) {}

    /// Before a write to an address in a buffer.
    void keep(uint64_t address) {
      Range& page = kept_[address / kPageBytes % kept_.size()];
      if (address < page.begin || address >= page.end) page = log_.keep(address);
    }

   private:
    UndoLog& log_;
    std::array<Range, 61> kept_{};
  };

  explicit UndoLog(GlobalMemory& memory) : memory_(memory) {}

  /// From any thread, before a write to an address in a buffer. Returns the page.
  Range keep(uint64_t address);
  /// Trades what is kept for what memory holds, so that a second call takes the first back.
  void swap();

 private:
  struct Page {
    uint64_t size = 0;
    std::vector<std::byte> bytes;  ///< just one where all are the same, as in a fresh output
  };

  Page copy_of(Range range);

  GlobalMemory& memory_;
  std::mutex mutex_;
  std::map<uint64_t, Page> pages_;
};

}  // namespace fmha::sim
