#include "sim/observers/trace.hpp"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <tuple>

#include "core/text.hpp"
#include "sim/machine/warp.hpp"

namespace fmha::sim {
namespace {

/// Perfetto slows down on larger files.
constexpr size_t kMaxBytes = 128 << 20;
constexpr size_t kMaxSpans = 1 << 20;  ///< of one cluster
constexpr std::array kCategories{"wait", "copy", "mma"};
constexpr int kTracksInWarp = 1000;

using Json = nlohmann::ordered_json;

std::string line_of(const Json& event) { return event.dump() + ",\n"; }

std::string name_event(std::string_view what, int64_t process, int thread, std::string_view name) {
  return line_of(
      {{"ph", "M"}, {"name", what}, {"pid", process}, {"tid", thread}, {"args", {{"name", printable(name)}}}});
}

/// Slices of one track must not overlap, so spans that do get further tracks. Returns the first that is free.
int claim_track(std::vector<uint64_t>& busy_until, const Span& span) {
  auto free = std::ranges::find_if(busy_until, [&](uint64_t end) { return end <= span.start; });
  if (free == busy_until.end()) free = busy_until.insert(free, 0);
  *free = span.end;
  return static_cast<int>(std::min<size_t>(free - busy_until.begin(), kTracksInWarp / kCategories.size() - 1));
}

}  // namespace

void SpanObserver::add(const Warp& warp, Span::Kind kind, Interval interval) {
  if (spans.size() < kMaxSpans) spans.push_back({interval, kind, warp.actor()});
}

bool Trace::is_full() const { return events_.size() > kMaxBytes; }

void Trace::add(const Program& program, const LaunchShape& shape, uint64_t cluster_index, std::span<const Span> spans) {
  if (is_full()) return;
  const int64_t first_process = processes_ + 1;
  for (uint32_t rank = 0; rank < volume(shape.cluster); ++rank) {
    const Dim3 cta = cta_of(shape, cluster_index, rank);
    events_ += name_event("process_name", ++processes_, 0,
                          fmt::format("{} block ({}, {}, {})", program.entry, cta[0], cta[1], cta[2]));
  }

  const auto time_of = [&](uint64_t ticks) {
    return clock_ == Clock::kLogical ? Json(ticks) : Json(static_cast<double>(ticks) / 1e3);
  };
  std::map<std::tuple<int, int, Span::Kind>, std::vector<uint64_t>> tracks;
  std::set<std::pair<int64_t, int>> named;
  for (const Span& span : spans) {
    const auto kind = static_cast<int>(span.kind);
    const int64_t process = first_process + span.actor.cta_rank;
    const int track = claim_track(tracks[{span.actor.cta_rank, span.actor.warp, span.kind}], span);
    const int thread =
        1 + span.actor.warp * kTracksInWarp + kind * static_cast<int>(kTracksInWarp / kCategories.size()) + track;
    if (named.emplace(process, thread).second)
      events_ +=
          name_event("thread_name", process, thread, fmt::format("warp {:02} {}", span.actor.warp, kCategories[kind]));

    const Instruction& instruction = program.instructions[span.actor.pc];
    const ptx::SourceLine source = program.sources.kernel_line(instruction.location).value_or(ptx::SourceLine{});
    events_ +=
        line_of({{"ph", "X"},
                 {"cat", kCategories[kind]},
                 {"name", printable(instruction.mnemonic)},
                 {"pid", process},
                 {"tid", thread},
                 {"ts", time_of(span.start)},
                 {"dur", time_of(span.end - span.start)},
                 {"args", {{"warp", span.actor.warp}, {"file", printable(source.file)}, {"line", source.line}}}});
  }
}

// Events are kept as text, since a tree of a million of them would take gigabytes.
std::string Trace::json() const {
  return fmt::format(R"({{"otherData":{{"time":"{}","truncated":{}}},"traceEvents":[)"
                     "\n{}\n]}}\n",
                     clock_ == Clock::kLogical ? "logical ticks" : "predicted", is_full(),
                     std::string_view(events_).substr(0, events_.find_last_of(',')));
}

}  // namespace fmha::sim
