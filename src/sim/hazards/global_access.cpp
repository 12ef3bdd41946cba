#include "sim/hazards/global_access.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fmha::sim {
namespace {

/// Beyond these sizes a log drops plain reads, and then everything, so that an endless loop ends at the step limit and
/// not out of memory. That can hide a race, but never makes one up.
constexpr size_t kLogBytesForReads = 16 << 20;
constexpr size_t kMaxLogBytes = 64 << 20;

constexpr uint64_t kWholeLine = ~uint64_t{0};

uint32_t digest_of(uint64_t address, const std::byte* data, uint64_t bytes) {
  uint32_t sum = 0;
  for (uint64_t i = 0; i < bytes; i += sizeof(uint32_t)) {
    uint32_t word = 0;
    if (bytes - i >= sizeof word)
      std::memcpy(&word, data + i, sizeof word);
    else
      std::memcpy(&word, data + i, bytes - i);
    const uint64_t mixed = (word ^ (address + i) << 32) * 0x9e37'79b9'7f4a'7c15;
    sum += static_cast<uint32_t>((mixed ^ mixed >> 29) * 0xbf58'476d'1ce4'e5b9 >> 32);
  }
  return sum;
}

}  // namespace

void AccessLog::add(uint64_t address, uint64_t bytes, const std::byte* written) {
  for (uint64_t done = 0; done < bytes;) {
    const uint64_t offset = (address + done) % kLineBytes;
    const uint64_t count = std::min(bytes - done, kLineBytes - offset);
    add_to_line((address + done) / kLineBytes, kWholeLine >> (kLineBytes - count) << offset,
                written != nullptr ? digest_of(offset, written + done, count) : 0, written == nullptr);
    done += count;
  }
}

inline void AccessLog::add_to_line(uint64_t line, uint64_t bytes, uint32_t digest, bool may_extend) {
  if (!is_open() || pieces_.back().line + pieces_.back().lines - 1 != line) {
    pieces_.push_back({line, bytes, 1, digest});
  } else if ((bytes & ~pieces_.back().bytes) != 0) {
    pieces_.back().bytes |= bytes;
    pieces_.back().digest += digest;
  } else {
    return;
  }
  if (!may_extend || pieces_.back().bytes != kWholeLine || pieces_.size() < closed_ + 2 || line % kPageLines == 0)
    return;
  Piece& run = pieces_[pieces_.size() - 2];
  if (run.bytes != kWholeLine || run.line + run.lines != line) return;
  ++run.lines;
  pieces_.pop_back();
}

void AccessLog::close(const GlobalAccess& access, ClockSnapshot after, ClockSnapshot narrower) {
  const size_t bytes = closed_ * sizeof(Piece) + entries_.size() * sizeof(Entry) + clock_bytes_;
  if (!is_open() || bytes > (access.is_write || access.is_strong() ? kMaxLogBytes : kLogBytesForReads))
    return pieces_.resize(closed_);
  if (entries_.empty() || entries_.back().after != after) clock_bytes_ += after->own.bytes();
  closed_ = pieces_.size();
  entries_.push_back({access, std::move(after), std::move(narrower), closed_});
}

}  // namespace fmha::sim
