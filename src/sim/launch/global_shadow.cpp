#include "sim/launch/global_shadow.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "sim/ptx/names.hpp"

namespace fmha::sim {
namespace {

// These limits can hide a race, but never make one up.
constexpr size_t kMaxShadowBytes = size_t{512} << 20;  ///< beyond it, the shadow starts afresh
constexpr size_t kMaxEarlyReads = 1 << 21;
constexpr size_t kMaxEarlyReadsOfPage = 4096;
constexpr int kMaxUnorderedPeers = 4;  ///< reads, or atomics, of the same bytes
constexpr size_t kMaxOverlappingLaunches = 256;
constexpr size_t kMaxConflicts = 256;

bool is_plain_write(const GlobalAccess& access) { return access.is_write && !access.is_strong(); }

std::string_view verb_of(const GlobalAccess& access) {
  return access.via == Via::kAtomic || access.via == Via::kBulkReduce ? "updates"
         : access.is_write                                            ? "writes"
                                                                      : "reads";
}

Site site_of(const PastAccess& access) {
  return site_of(access.actor, access.launch->grid, access.cluster - access.launch->first_cluster);
}

}  // namespace

void GlobalShadow::begin_launch(const Grid& grid) {
  if (!grid.shape.is_dependent || flags.is_overwhelmed() || launches_.size() == kMaxOverlappingLaunches) clear();
  if (!launches_.empty()) {
    const PastLaunch& last = launches_.back();
    flags.first_cluster = last.first_cluster + volume(last.grid.clusters());
    for (PastLaunch& launch : launches_) launch.is_complete |= last.waited_first && &launch != &last;
  }
  launches_.push_back({grid, flags.first_cluster});
}

void GlobalShadow::end_launch(FindingList& findings) {
  for (Conflict& conflict : std::exchange(conflicts_, {}))
    findings.add(std::move(conflict.finding), conflict.harm, launches_.back().grid.options);
  conflict_at_.clear();
  if (!flags.is_overwhelmed()) return;
  findings.add({.kind = "not-checked",
                .message = "this launch uses too many different counters to follow, so only its start was checked for "
                           "races in global memory"},
               Harm::kDoubtful, launches_.back().grid.options);
}

void GlobalShadow::clear() {
  if (launches_.empty()) return;
  forget_accesses();
  launches_.clear();
  flags.first_cluster = 0;
}

void GlobalShadow::forget_accesses() {
  const ClusterId first_cluster = flags.first_cluster;
  flags = {};
  flags.first_cluster = first_cluster;
  pages_.clear();
  last_page_ = nullptr;
  accesses_.clear();
  records_.clear();
  free_record_ = kNone;
  early_reads_ = written_pages_ = 0;
}

void GlobalShadow::add(uint64_t cluster_index, const AccessLog& log) {
  if (flags.is_overwhelmed()) return;
  PastLaunch& launch = launches_.back();
  const ClusterId cluster = launch.first_cluster + cluster_index;
  for (const AccessLog::Trigger& trigger : log.triggers) {
    launch.waited_first |= trigger.follows_earlier_launches;
    if (trigger.after != nullptr) launch.at_triggers.join(cluster, trigger.after->own);
  }
  for (const AccessLog::Entry& entry : log.entries()) {
    current_ = {entry.access, false, cluster, &launch};
    current_index_ = kNone;
    ++entries_;
    for (const Piece& piece : log.pieces_of(entry)) add_piece(piece, entry);
  }
  const size_t bytes = accesses_.size() * sizeof(PastAccess) + records_.size() * sizeof(Record) +
                       early_reads_ * sizeof(EarlyRead) + written_pages_ * AccessLog::kPageLines * sizeof(Line);
  if (bytes + flags.bytes() > kMaxShadowBytes) forget_accesses();
}

GlobalShadow::Page& GlobalShadow::page_of(uint64_t line) {
  const uint64_t number = line / AccessLog::kPageLines;
  if (last_page_ == nullptr || number != last_page_number_) last_page_ = &pages_[number];
  last_page_number_ = number;
  return *last_page_;
}

uint32_t GlobalShadow::index_of_current() {
  if (current_index_ != kNone) return current_index_;
  accesses_.push_back(current_);
  return current_index_ = static_cast<uint32_t>(accesses_.size() - 1);
}

void GlobalShadow::add_piece(const Piece& piece, const AccessLog::Entry& entry) {
  Page& page = page_of(piece.line);
  const auto first = static_cast<uint16_t>(piece.line % AccessLog::kPageLines);
  if (page.lines.empty() && !current_.is_write) {
    if (page.reads.size() == kMaxEarlyReadsOfPage || early_reads_ == kMaxEarlyReads) return;
    page.reads.push_back({piece.bytes, index_of_current(), first, static_cast<uint16_t>(piece.lines)});
    ++early_reads_;
    return;
  }
  if (page.lines.empty()) make_lines(page);
  const Record record{piece.bytes, index_of_current(), piece.digest};
  for (uint32_t i = 0; i < piece.lines; ++i) {
    Line& line = page.lines[first + i];
    if (line.first != kNone) check(line, piece.line + i, record, entry);
    insert(line, record, entry.after.get());
  }
}

void GlobalShadow::make_lines(Page& page) {
  page.lines.resize(AccessLog::kPageLines);
  ++written_pages_;
  early_reads_ -= page.reads.size();
  for (const EarlyRead& read : std::exchange(page.reads, {}))
    for (Line& line : std::span(page.lines).subspan(read.line, read.lines))
      insert(line, {read.bytes, read.access}, nullptr);
}

/// Kernels let several warps or CTAs store one value. A twin is another plain store of what `write` stores.
bool GlobalShadow::has_twin(const Line& line, const Record& write, const AccessLog::Entry* ordered_before) const {
  if (!is_plain_write(accesses_[write.access])) return false;
  for (uint32_t at = line.first; at != kNone; at = records_[at].next) {
    const Record& other = records_[at];
    if (&other == &write || other.bytes != write.bytes || other.digest != write.digest) continue;
    const PastAccess& access = accesses_[other.access];
    if (is_plain_write(access) &&
        (ordered_before == nullptr || is_executed_before(access, current_, *ordered_before->after)))
      return true;
  }
  return false;
}

void GlobalShadow::check(const Line& line, uint64_t number, const Record& record, const AccessLog::Entry& entry) {
  for (uint32_t at = line.first; at != kNone; at = records_[at].next) {
    const Record& old = records_[at];
    if ((old.bytes & record.bytes) == 0 || old.access == record.access) continue;
    PastAccess& earlier = accesses_[old.access];
    if (!earlier.is_write && !current_.is_write) continue;
    const std::optional<Violation> violation = judge(earlier, current_, entry, old.stale);
    if (!violation || has_twin(line, record, nullptr)) continue;
    if (!is_executed_before(earlier, current_, *entry.after) && has_twin(line, old, &entry)) continue;
    report(*violation, earlier, number * AccessLog::kLineBytes + std::countr_zero(old.bytes & record.bytes));
  }
}

/// A record goes once a later access stands for it: whatever must follow the one must follow the other.
void GlobalShadow::insert(Line& line, Record record, const VectorClock* after) {
  const PastAccess& access = accesses_[record.access];
  const bool is_plain = is_plain_write(access);
  int peers = 0;
  for (uint32_t* link = &line.first; *link != kNone;) {
    Record& old = records_[*link];
    if ((old.bytes & record.bytes) != 0) {
      const PastAccess& earlier = accesses_[old.access];
      const bool is_peer = earlier.is_write == access.is_write && earlier.is_strong() == access.is_strong();
      const bool is_own = earlier.cluster == access.cluster && earlier.epoch.agent == access.epoch.agent;
      const bool follows = is_own || (after != nullptr && is_executed_before(earlier, access, *after));
      const bool is_twin = is_plain && old.bytes == record.bytes && old.digest == record.digest;
      const bool is_replaced =
          is_plain ? follows || (earlier.is_write && !is_twin) : is_peer && (access.is_write ? is_own : follows);
      if (is_replaced || ((is_peer || is_plain) && ++peers >= kMaxUnorderedPeers)) old.bytes &= ~record.bytes;
    }
    if (old.bytes != 0) {
      link = &old.next;
      continue;
    }
    const uint32_t spare = std::exchange(*link, old.next);
    old.next = std::exchange(free_record_, spare);
  }

  record.stale = line.cached;
  line.cached.in_l1 |= !access.is_write && (access.via == Via::kL1 || access.via == Via::kReadOnly);
  line.cached.in_map_cache |= access.via == Via::kTensorMap;
  record.next = line.first;
  if (free_record_ == kNone) {
    line.first = static_cast<uint32_t>(records_.size());
    records_.push_back(record);
  } else {
    line.first = std::exchange(free_record_, records_[free_record_].next);
    records_[line.first] = record;
  }
}

/// The reader is named first, so that a race reads the same whichever side ran first.
void GlobalShadow::report(const Violation& violation, const PastAccess& earlier, uint64_t address) {
  const std::tuple key(earlier.actor.pc, current_.actor.pc, violation.why.data(), violation.type.harm);
  if (const auto known = conflict_at_.find(key); known != conflict_at_.end()) {
    Conflict& conflict = conflicts_[known->second];
    conflict.finding.count += std::exchange(conflict.last_entry, entries_) != entries_ ? 1 : 0;
    return;
  }
  if (conflicts_.size() == kMaxConflicts) return;

  const bool is_same_launch = earlier.launch == current_.launch;
  const bool swaps = !earlier.is_write && is_same_launch && violation.is_symmetric;
  const PastAccess& first = swaps ? earlier : current_;
  const PastAccess& second = swaps ? current_ : earlier;
  const Site other = site_of(second);
  const Dim3 block = other.block.value_or(Dim3{});
  const std::string who =
      !is_same_launch ? fmt::format("'{}'", ptx::source_name(second.launch->grid.program.entry))
                      : fmt::format("warp {} of block ({}, {}, {})", second.actor.warp, block[0], block[1], block[2]);
  const Grid& grid = first.launch->grid;
  const Hazard hazard{violation.type,
                      fmt::format("this {} global memory at {}, which {} {}, {}", verb_of(first),
                                  grid.memory.name_of(address), who, verb_of(second), violation.why),
                      first.actor};
  Finding finding = to_finding(hazard, grid, first.cluster - first.launch->first_cluster);
  finding.other = other;
  conflict_at_[key] = conflicts_.size();
  conflicts_.push_back({std::move(finding), violation.type.harm, entries_});
}

}  // namespace fmha::sim
