#include "sim/ptx/source_map.hpp"

namespace fmha::sim::ptx {
namespace {

/// An inlined function with code on no more lines than this is a wrapper. Headers hold longer ones.
constexpr size_t kWrapperLines = 4;
constexpr size_t kWrapperLinesInHeader = 8;
/// But a function that calls others from this many lines is a routine of the kernel, however short.
constexpr size_t kCallsInRoutine = 3;

}  // namespace

SourceMap::Id SourceMap::intern(const Position& position, Id caller) {
  const auto [entry, is_new] = ids_.try_emplace({position, caller}, static_cast<Id>(locations_.size()));
  if (is_new) {
    locations_.push_back({position, caller});
    locations_[caller].callee_lines.insert(position.line);
    locations_[locations_[caller].caller].callee_calls.insert(locations_[caller].position.line);
  }
  return latest_[position] = entry->second;
}

SourceMap::Id SourceMap::add(const Position& position, const std::optional<Position>& inlined_at) {
  if (!inlined_at) return intern(position, kNowhere);
  const auto known = latest_.find(*inlined_at);
  return intern(position, known != latest_.end() ? known->second : intern(*inlined_at, kNowhere));
}

SourceLine SourceMap::line_of(Id id) const {
  const Position& position = locations_[id].position;
  const auto file = files_.find(position.file);
  return {file != files_.end() ? file->second : "", position.line};
}

std::vector<SourceLine> SourceMap::stack(Id id) const {
  std::vector<SourceLine> lines;
  for (; id != kNowhere; id = locations_[id].caller) lines.push_back(line_of(id));
  return lines;
}

bool SourceMap::is_in_wrapper(Id id, bool is_call, bool in_header) const {
  const Location& call = locations_[locations_[id].caller];
  if (is_call && call.callee_calls.size() >= kCallsInRoutine) return false;
  return call.callee_lines.size() <= (in_header ? kWrapperLinesInHeader : kWrapperLines);
}

std::optional<SourceLine> SourceMap::kernel_line(Id id) const {
  if (id == kNowhere) return std::nullopt;
  Id outermost = id;
  while (locations_[outermost].caller != kNowhere) outermost = locations_[outermost].caller;

  const auto in_header = [&] { return locations_[id].position.file != locations_[outermost].position.file; };
  for (bool is_call = false; id != outermost && is_in_wrapper(id, is_call, in_header()); is_call = true)
    id = locations_[id].caller;
  return line_of(id);
}

}  // namespace fmha::sim::ptx
