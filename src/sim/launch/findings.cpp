#include "sim/launch/findings.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "core/text.hpp"

namespace fmha::sim {
namespace {

constexpr size_t kMaxFindings = 32;
constexpr size_t kMaxRelated = 8;
/// Errors and warnings each, so that warnings cannot crowd an error out.
constexpr ptrdiff_t kMaxEntries = 256;

/// " (inlined: ring.cuh:12 < gemm.cu:80)", or nothing for an instruction of the kernel's own body.
std::string inlining_of(Actor actor, const Program& program) {
  std::vector<std::string> frames;
  for (const ptx::SourceLine& frame : program.sources.stack(program.instructions[actor.pc].location))
    frames.push_back(fmt::format("{}:{}", frame.file.substr(frame.file.find_last_of('/') + 1), frame.line));
  return frames.size() > 1 ? fmt::format(" (inlined: {})", join(frames, " < ")) : "";
}

bool on_same_line(const Site& a, const Site& b) { return a.line == b.line && a.file == b.file; }

bool is_kind(const Finding& finding, HazardKind kind) { return finding.kind == name_of(kind); }

/// A message without its numbers and its chain of calls.
std::string wording_of(const Finding& finding) {
  std::string text = finding.message.substr(0, finding.message.find(" (inlined: "));
  std::erase_if(text, [](char c) { return c >= '0' && c <= '9'; });
  return text;
}

/// A habit that a kernel has on many lines is one warning. One missing wait or fence puts an access in conflict with
/// all that lie on its far side.
bool has_same_cause(const Finding& first, const Finding& next) {
  if (first.kind == next.kind && first.is_error() && !next.is_error() && !next.allowed && first.other && next.other)
    return on_same_line(first.site, next.site) && on_same_line(*first.other, *next.other);
  if (first.kind != next.kind || first.severity != next.severity || first.allowed != next.allowed) return false;
  if (!first.other && !next.other) return !first.is_error() && wording_of(first) == wording_of(next);
  if (!first.other || !next.other || is_kind(first, HazardKind::kDeadlock)) return false;
  return on_same_line(first.site, next.site) || on_same_line(*first.other, *next.other);
}

void add_related(Finding& cause, const Finding& effect) {
  const auto is_known = [&](const Related& known) {
    return on_same_line(known.site, effect.site) && known.message == effect.message;
  };
  if (cause.related.size() < kMaxRelated && std::ranges::none_of(cause.related, is_known))
    cause.related.push_back({effect.message, effect.site, effect.other});
}

}  // namespace

Site site_of(Actor actor, const Grid& grid, uint64_t cluster_index) {
  const Instruction& instruction = grid.program.instructions[actor.pc];
  const ptx::SourceLine source = grid.program.line_of(actor.pc);
  return {source.file, source.line,          grid.cta_at(cluster_index, actor.cta_rank),
          actor.warp,  instruction.mnemonic, instruction.ptx_line};
}

Finding to_finding(const Hazard& hazard, const Grid& grid, uint64_t cluster_index) {
  Finding finding{.kind = std::string(name_of(hazard.type.kind)),
                  .message = printable(hazard.message + inlining_of(hazard.actor, grid.program)),
                  .site = site_of(hazard.actor, grid, cluster_index),
                  .schedule_seed = grid.options.schedule_seed,
                  .count = hazard.count};
  if (hazard.other) finding.other = site_of(*hazard.other, grid, cluster_index);
  return finding;
}

void FindingList::add(Finding finding, Harm harm, const SimOptions& options) {
  apply_rules(options.allowed, finding);
  const bool may_be_error = !finding.allowed;
  if (harm == Harm::kDoubtful || (!options.strict && (harm == Harm::kTolerated || harm == Harm::kSuspect))) {
    finding.severity = Severity::kWarning;
    finding.allowed = false;
  }
  const auto known =
      std::ranges::find_if(entries_, [&](const Entry& each) { return is_repeat(each.finding, finding); });
  if (known != entries_.end()) {
    // Two lines may break several rules at once, of which the gravest says most.
    finding.count += known->finding.count;
    known->finding.count = finding.count;
    if (harm < known->harm) *known = {std::move(finding), harm, false, may_be_error};
    return;
  }
  const auto is_as_severe = [&](const Entry& each) { return each.finding.severity == finding.severity; };
  if (std::ranges::count_if(entries_, is_as_severe) < kMaxEntries)
    entries_.push_back({std::move(finding), harm, false, may_be_error});
}

void FindingList::add_fatal(std::span<const Hazard> hazards, const Grid& grid, uint64_t cluster_index) {
  std::vector<Finding> causes;
  for (const Hazard& hazard : hazards) {
    Finding finding = to_finding(hazard, grid, cluster_index);
    if (hazard.is_effect)
      add_related(causes.front(), finding);
    else
      add_findings(causes, {std::move(finding)});
  }
  for (Finding& cause : causes) entries_.push_back({std::move(cause), Harm::kReal, true});
}

std::vector<Finding> FindingList::by_cause() const {
  std::vector<Entry> entries = entries_;
  const auto has = [&](const auto& test) { return std::ranges::any_of(entries, test, &Entry::finding); };
  if (has(&Finding::is_error))
    for (Entry& entry : entries)
      if (entry.harm == Harm::kSuspect && entry.may_be_error) entry.finding.severity = Severity::kError;
  // What is read too early has often not been written yet.
  if (has([](const Finding& finding) { return finding.is_error() && is_kind(finding, HazardKind::kRace); }))
    std::erase_if(entries, [](const Entry& entry) { return is_kind(entry.finding, HazardKind::kUninitialized); });
  std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
    return std::tuple(entry.finding.severity, entry.harm > Harm::kSuspect, !entry.is_fatal, entry.harm);
  });

  std::vector<Finding> findings;
  for (Entry& entry : entries) {
    const auto cause =
        std::ranges::find_if(findings, [&](const Finding& first) { return has_same_cause(first, entry.finding); });
    if (cause != findings.end()) {
      add_related(*cause, entry.finding);
      cause->count += entry.finding.count;
    } else if (findings.size() < kMaxFindings) {
      findings.push_back(std::move(entry.finding));
    }
  }
  return findings;
}

}  // namespace fmha::sim
