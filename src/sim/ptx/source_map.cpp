#include "sim/ptx/source_map.hpp"

namespace fmha::sim::ptx {
namespace {

/// An inlined function with code on no more lines than this is a wrapper. Headers hold longer ones.
constexpr size_t kWrapperLines = 4;
constexpr size_t kWrapperLinesInHeader = 8;

}  // namespace

SourceMap::Id SourceMap::intern(const Position& position, Id caller) {
  const auto [entry, is_new] = ids_.try_emplace({position, caller}, static_cast<Id>(locations_.size()));
  if (is_new) {
    locations_.push_back({position, caller});
    locations_[caller].callee_lines.insert(position.line);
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

std::optional<SourceLine> SourceMap::kernel_line(Id id) const {
  if (id == kNowhere) return std::nullopt;
  Id outermost = id;
  while (locations_[outermost].caller != kNowhere) outermost = locations_[outermost].caller;

  for (; id != outermost; id = locations_[id].caller) {
    const Location& location = locations_[id];
    const bool in_header = location.position.file != locations_[outermost].position.file;
    if (locations_[location.caller].callee_lines.size() > (in_header ? kWrapperLinesInHeader : kWrapperLines)) break;
  }
  return line_of(id);
}

}  // namespace fmha::sim::ptx
