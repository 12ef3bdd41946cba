#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/hazards/global_flags.hpp"
#include "sim/launch/findings.hpp"
#include "sim/launch/global_rules.hpp"

namespace fmha::sim {

/// Finds races in global memory. It remembers who last wrote and read each byte, for one launch and for those that
/// overlap it by programmatic dependent launch.
class GlobalShadow {
 public:
  void begin_launch(const Grid& grid);
  /// Logs must come in an order in which no access happens before one of an earlier log.
  void add(uint64_t cluster_index, const AccessLog& log);
  void end_launch(FindingList& findings);
  /// The launches so far are complete.
  void clear();

  GlobalFlags flags;

 private:
  using Piece = AccessLog::Piece;
  static constexpr uint32_t kNone = ~uint32_t{0};

  /// One access to some bytes of a line. A line's records are a list, the newest first.
  struct Record {
    uint64_t bytes;
    uint32_t access;
    uint32_t digest;
    uint32_t next;
    Staleness stale;
  };

  struct Line {
    uint32_t first = kNone;
    Staleness cached;
  };

  struct EarlyRead {
    uint64_t bytes;
    uint32_t access;
    uint16_t line;
    uint16_t lines;
  };

  /// Most pages are only read. Until its first write, a page has no lines, and only lists its reads.
  struct Page {
    std::vector<EarlyRead> reads;
    std::vector<Line> lines;
  };

  struct Conflict {
    Finding finding;
    Harm harm;
    uint64_t last_entry;
  };

  Page& page_of(uint64_t line);
  uint32_t index_of_current();
  void add_piece(const Piece& piece, const AccessLog::Entry& entry);
  void make_lines(Page& page);
  bool has_twin(const Line& line, const Record& write, const AccessLog::Entry* ordered_before) const;
  void check(const Line& line, uint64_t number, const Record& record, const AccessLog::Entry& entry);
  void insert(Line& line, Record record, const VectorClock* after);
  void report(const Violation& violation, const PastAccess& earlier, uint64_t address);
  void forget_accesses();

  std::deque<PastLaunch> launches_;
  std::unordered_map<uint64_t, Page> pages_;
  Page* last_page_ = nullptr;
  uint64_t last_page_number_ = 0;
  std::deque<PastAccess> accesses_;
  std::deque<Record> records_;
  uint32_t free_record_ = kNone;
  size_t early_reads_ = 0;
  size_t written_pages_ = 0;

  PastAccess current_;
  uint32_t current_index_ = kNone;  ///< in `accesses_`, once something refers to it
  uint64_t entries_ = 0;

  std::vector<Conflict> conflicts_;
  std::map<std::tuple<uint32_t, uint32_t, const char*, Harm>, size_t> conflict_at_;  ///< by both pcs and the rule
};

}  // namespace fmha::sim
