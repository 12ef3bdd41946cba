#include "report/prediction_view.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "report/formats.hpp"

namespace fmha {
namespace {

constexpr size_t kShownLines = 4;

std::string percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string at_line(const std::string& file, int line, const SourceLookup& source) {
  if (file.empty()) return "";
  const std::string text = source ? source(file, line) : "";
  return fmt::format(" at {}:{}{}{}", file, line, text.empty() ? "" : "  | ", trim(text));
}

}  // namespace

std::vector<std::string> prediction_labels(const std::vector<Result>& results) {
  std::set<std::string> labels;
  for (const Result& result : results)
    if (const std::optional<Prediction>& one = result.prediction)
      labels.insert(fmt::format("Predicted by the model {} for a {} cache and {} duty, and not measured. {}",
                                one->model, name_of(one->cache), name_of(one->duty), one->accuracy));
  return {labels.begin(), labels.end()};
}

std::vector<std::string> prediction_lines(const Prediction& prediction, const SourceLookup& source) {
  constexpr double kLeastShare = 0.005;
  std::vector<std::pair<std::string, double>> units(prediction.busy.begin(), prediction.busy.end());
  std::ranges::stable_sort(units, std::greater(), [](const auto& unit) { return unit.second; });
  std::vector<std::string> shares;
  for (const auto& [name, share] : units)
    if (share >= kLeastShare) shares.push_back(fmt::format("{} {}", name, percent(share)));

  std::vector<std::string> lines{fmt::format("predicted {} us at {} MHz{}, bound by {}",
                                             significant(prediction.time_us, 4), prediction.clock_mhz,
                                             prediction.sampled ? " from a sample of the CTAs" : "", prediction.bound)};
  if (!shares.empty()) lines.push_back("busy: " + join(shares, ", "));
  for (size_t i = 0; i < std::min(prediction.waits.size(), kShownLines); ++i) {
    const LineWait& wait = prediction.waits[i];
    lines.push_back(
        fmt::format("{:>4} waiting for {}{}", percent(wait.share), wait.cause, at_line(wait.file, wait.line, source)));
  }
  for (size_t i = 0; i < std::min(prediction.bank_conflicts.size(), kShownLines); ++i) {
    const BankConflict& conflict = prediction.bank_conflicts[i];
    lines.push_back(fmt::format("{:>4} in {:g}-way bank conflicts{}", percent(conflict.share), conflict.ways,
                                at_line(conflict.file, conflict.line, source)));
  }
  return lines;
}

std::string timeline_html(const Timeline& timeline) {
  constexpr double kLabelWidth = 70, kWidth = 960, kRowHeight = 14;
  constexpr int kTicks = 4;
  if (timeline.tracks.empty()) return "";
  std::string shapes;
  double y = 0;
  for (const Track& track : timeline.tracks) {
    shapes += fmt::format(R"(<text x="0" y="{}">{}</text><g class="{}">)", y + kRowHeight - 4,
                          escape_markup(track.name), track.name.starts_with("warp") ? "warp" : "unit");
    const double step = kWidth / static_cast<double>(std::max<size_t>(1, track.busy.size()));
    for (size_t first = 0, end = 0; first < track.busy.size(); first = end) {
      end = std::min(track.busy.find_first_not_of(track.busy[first], first), track.busy.size());
      if (const int level = std::clamp(track.busy[first] - '0', 0, 9); level > 0)
        shapes += fmt::format(R"(<rect x="{:g}" y="{}" width="{:g}" height="{}" opacity="{:.2f}"/>)",
                              kLabelWidth + step * static_cast<double>(first), y,
                              step * static_cast<double>(end - first), kRowHeight - 2, level / 9.0);
    }
    shapes += "</g>";
    y += kRowHeight;
  }
  for (int tick = 0; tick <= kTicks; ++tick)
    shapes +=
        fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{:.3g} us</text>)", kLabelWidth + kWidth * tick / kTicks,
                    y + kRowHeight, tick == kTicks ? "end" : "start", timeline.time_us * tick / kTicks);
  return fmt::format(
      R"(<figure class="timeline"><figcaption>The first CTA in predicted time. A unit's row is dark where it is busy, and a )"
      R"(warp's is blank where it waits.</figcaption><svg viewBox="0 0 {} {}" role="img">{}</svg></figure>)",
      kLabelWidth + kWidth, y + 1.5 * kRowHeight, shapes);
}

}  // namespace fmha
