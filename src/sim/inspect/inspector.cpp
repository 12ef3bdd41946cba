#include "sim/inspect/inspector.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <utility>

#include "core/text.hpp"
#include "sim/inspect/memory_view.hpp"
#include "sim/inspect/mma_view.hpp"
#include "sim/launch/findings.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/register_types.hpp"

namespace fmha::sim {
namespace {

/// The lines that an instruction stands on: its own, those of the calls that inlined it, and that of the PTX.
std::vector<ptx::SourceLine> lines_of(const Program& program, uint32_t pc) {
  std::vector<ptx::SourceLine> lines = program.sources.stack(program.instructions[pc].location);
  lines.push_back(program.ptx_line_of(pc));
  return lines;
}

/// The kernel may know a file by a longer path than the user gives, or by a shorter one.
bool names_file(const std::string& text, const std::string& path) {
  if (!path.ends_with(std::string_view(text).substr(text.find_last_of('/') + 1))) return false;
  std::string given = std::filesystem::path(text).lexically_normal();
  while (given.starts_with("../")) given.erase(0, 3);
  return ends_path(path, text) || ends_path(path, given) || ends_path(given, path);
}

/// A line has many instructions, of which only those with the highest of these count.
int interest_of(const Program& program, uint32_t pc) {
  const std::string& name = program.instructions[pc].mnemonic;
  const InstructionRole role = (*program.register_types)[pc].role;
  const bool synchronises =
      name.find("bar") != std::string::npos || name.starts_with("tcgen05") || name.starts_with("wgmma");
  if (role == InstructionRole::kMma) return 5;
  if (role == InstructionRole::kCopy || role == InstructionRole::kStore) return 4;
  if (role == InstructionRole::kLoad && !name.starts_with("ld.param")) return 3;
  if (synchronises) return 2;
  return role == InstructionRole::kArithmetic ? 1 : 0;
}

std::string why_no_code(const Program& program, const InspectRequest& request) {
  constexpr size_t kMaxFiles = 12;
  std::set<int> lines;
  std::set<std::string> files;
  for (uint32_t pc = 0; pc < program.instructions.size(); ++pc) {
    for (const ptx::SourceLine& source : lines_of(program, pc)) {
      if (source.line > 0 && names_file(request.file, source.file)) lines.insert(source.line);
      files.insert(source.file.substr(source.file.find_last_of('/') + 1));
    }
  }
  if (lines.empty()) {
    std::vector<std::string> names(files.begin(), files.end());
    const std::string name = request.file.substr(request.file.find_last_of('/') + 1);
    if (const std::optional<std::string> similar = nearest_name(name, names))
      return fmt::format("the kernel has no code from {}; did you mean {}?", request.file, *similar);
    names.resize(std::min(names.size(), kMaxFiles));
    return fmt::format("the kernel has no code from {}, but from {}{}", request.file, join(names, ", "),
                       files.size() == 1          ? ". Compile it with line information"
                       : files.size() > kMaxFiles ? " and more"
                                                  : "");
  }
  std::vector<std::string> nearest;
  const auto next = lines.upper_bound(request.line);
  if (next != lines.begin()) nearest.push_back(std::to_string(*std::prev(next)));
  if (next != lines.end()) nearest.push_back(std::to_string(*next));
  return fmt::format("the kernel has no code on that line; the nearest that it has: {}", join(nearest, " and "));
}

std::string block_text(const Dim3& block) { return fmt::format("({}, {}, {})", block[0], block[1], block[2]); }

}  // namespace

/// Of the warps that make the visit, the lowest is kept, so that the choice does not depend on the schedule.
class Inspector::ClusterInspector final : public Observer {
 public:
  explicit ClusterInspector(Inspector& owner) : owner_(owner), request_(owner.request_) {}

  using Observer::on;
  bool wants_mma_values(const Warp& warp) const override {
    const auto visits = visits_.find(place_of(warp));
    return owner_.counts_[warp.actor().pc] && (visits != visits_.end() ? visits->second : 0) + 1 == request_.visit;
  }

  void on(const Warp& warp, MmaExecuted mma) override {
    // It also comes where only another observer wants it.
    if (wants_mma_values(warp) && mma.values.cta == subject_of(warp)) mmas_[place_of(warp)].push_back(mma.values);
  }

  void on(const Warp& warp, InstructionRetired) override {
    if (!owner_.counts_[warp.actor().pc] || warp.active() == 0) return;
    const int64_t visits = ++visits_[place_of(warp)];
    const Cta* subject = subject_of(warp);
    if (subject == nullptr || (request_.warp && *request_.warp != warp.index)) return;
    most_visits = std::max(most_visits, visits);
    if (visits != request_.visit || (result_ && chosen_ < place_of(warp))) return;

    chosen_ = place_of(warp);
    is_wgmma_ = warp.instruction().mnemonic.starts_with("wgmma.mma_async");
    result_ = Inspection{.status = Inspection::Status::kRecorded,
                         .site = site_of(warp.actor(), warp.cluster.grid, warp.cluster.index),
                         .visit = visits};
    result_->site.block = subject->id;
    view_memories(*subject, *result_);
    owner_.first_to_record_ = std::min(owner_.first_to_record_.load(), warp.cluster.index);
  }

  std::optional<Inspection> take_result() {
    if (!result_) return std::nullopt;
    result_->visits = visits_[chosen_];
    std::vector<MmaValues> parts;
    for (const auto& [place, values] : mmas_) {
      const bool is_in_group =
          place.first == chosen_.first && place.second / Warpgroup::kWarps == chosen_.second / Warpgroup::kWarps;
      if (is_wgmma_ ? is_in_group : place == chosen_) parts.insert(parts.end(), values.begin(), values.end());
    }
    if (!parts.empty()) view_mma(parts, *result_);
    return std::move(result_);
  }

  int64_t most_visits = 0;

 private:
  using Place = std::pair<uint16_t, uint16_t>;

  static Place place_of(const Warp& warp) { return {warp.cta.rank, warp.index}; }

  /// One CTA issues the MMAs of a pair.
  const Cta* subject_of(const Warp& warp) const {
    if (!request_.block || *request_.block == warp.cta.id) return &warp.cta;
    const size_t peer = warp.cta.rank ^ 1;
    const std::string& name = warp.instruction().mnemonic;
    const bool is_for_pair = name.starts_with("tcgen05.mma") && name.find("cta_group::2") != std::string::npos;
    return is_for_pair && warp.cluster.ctas[peer].id == *request_.block ? &warp.cluster.ctas[peer] : nullptr;
  }

  Inspector& owner_;
  const InspectRequest& request_;
  std::map<Place, int64_t> visits_;
  std::map<Place, std::vector<MmaValues>> mmas_;
  std::optional<Inspection> result_;
  Place chosen_;
  bool is_wgmma_ = false;
};

Inspector::Inspector(const Grid& grid, InspectRequest request)
    : grid_(grid), request_(std::move(request)), path_(request_.file), counts_(grid.program.instructions.size()) {
  const Program& program = grid.program;
  const auto is_wanted = [&](const ptx::SourceLine& source) {
    return source.line == request_.line && names_file(request_.file, source.file);
  };
  std::map<int, std::vector<uint32_t>> by_interest;
  for (uint32_t pc = 0; pc < program.instructions.size(); ++pc)
    if (std::ranges::any_of(lines_of(program, pc), is_wanted)) by_interest[interest_of(program, pc)].push_back(pc);
  if (by_interest.empty()) return;
  first_pc_ = by_interest.rbegin()->second.front();
  for (const uint32_t pc : by_interest.rbegin()->second) counts_[pc] = true;
  const std::vector<ptx::SourceLine> lines = lines_of(program, *first_pc_);
  path_ = std::ranges::find_if(lines, is_wanted)->file;
}

std::unique_ptr<Observer> Inspector::observe(const Grid& grid, uint64_t cluster_index) {
  bool has_block = !request_.block;
  for (uint32_t rank = 0; rank < volume(grid.shape.cluster); ++rank)
    has_block |= grid.cta_at(cluster_index, rank) == request_.block;
  return first_pc_ && has_block && cluster_index < first_to_record_ ? std::make_unique<ClusterInspector>(*this)
                                                                    : nullptr;
}

void Inspector::collect(const Grid&, uint64_t, std::unique_ptr<Observer> observer) {
  auto& cluster = static_cast<ClusterInspector&>(*observer);
  most_visits_ = std::max(most_visits_, cluster.most_visits);
  if (!result_) result_ = cluster.take_result();
}

std::string Inspector::why_nothing(bool has_completed) const {
  if (!first_pc_) return why_no_code(grid_.program, request_);
  const Dim3& size = grid_.shape.grid;
  if (request_.block && !std::ranges::equal(*request_.block, size, std::less()))
    return fmt::format("there is no block {} in a grid of {}", block_text(*request_.block), block_text(size));
  return fmt::format("{}{} {} its {}{}", request_.warp ? fmt::format("warp {}", *request_.warp) : "each warp",
                     request_.block ? " of block " + block_text(*request_.block) : "",
                     most_visits_ == 0 ? "never executes" : "executes",
                     grid_.program.instructions[*first_pc_].mnemonic +
                         (most_visits_ == 0 ? "" : fmt::format(" at most {} times", most_visits_)),
                     has_completed ? "" : " before the launch is stopped");
}

Inspection Inspector::take_result(bool has_completed) {
  Inspection result =
      result_ ? std::move(*result_)
              : Inspection{.status = first_pc_ ? Inspection::Status::kNotReached : Inspection::Status::kNoLine,
                           .reason = why_nothing(has_completed),
                           .visit = request_.visit,
                           .visits = most_visits_};
  result.site.file = path_;
  result.site.line = request_.line;
  return result;
}

}  // namespace fmha::sim
