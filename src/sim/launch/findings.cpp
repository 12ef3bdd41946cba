#include "sim/launch/findings.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/text.hpp"

namespace fmha::sim {
namespace {

constexpr size_t kMaxFindings = 32;

Site site_of(Actor actor, const Grid& grid, uint64_t cluster_index) {
  const Instruction& instruction = grid.program.instructions[actor.pc];
  const std::string& path = grid.program.ptx_path;
  const ptx::SourceLine in_ptx{path.empty() ? grid.program.entry + ".ptx" : path, instruction.ptx_line};
  const ptx::SourceLine source = grid.program.sources.kernel_line(instruction.location).value_or(in_ptx);
  return {source.file, source.line,          grid.cta_at(cluster_index, actor.cta_rank),
          actor.warp,  instruction.mnemonic, instruction.ptx_line};
}

/// " (inlined: ring.cuh:12 < gemm.cu:80)", or nothing for an instruction of the kernel's own body.
std::string inlining_of(Actor actor, const Program& program) {
  std::vector<std::string> frames;
  for (const ptx::SourceLine& frame : program.sources.stack(program.instructions[actor.pc].location))
    frames.push_back(fmt::format("{}:{}", frame.file.substr(frame.file.find_last_of('/') + 1), frame.line));
  return frames.size() > 1 ? fmt::format(" (inlined: {})", join(frames, " < ")) : "";
}

}  // namespace

Finding to_finding(const Hazard& hazard, const Grid& grid, uint64_t cluster_index) {
  Finding finding{.kind = std::string(name_of(hazard.kind)),
                  .message = printable(hazard.message + inlining_of(hazard.actor, grid.program)),
                  .site = site_of(hazard.actor, grid, cluster_index),
                  .schedule_seed = grid.options.schedule_seed};
  if (hazard.other) finding.other = site_of(*hazard.other, grid, cluster_index);
  return finding;
}

void condense(std::vector<Finding>& findings) {
  // What is read too early has often not been written yet.
  if (std::ranges::count(findings, name_of(HazardKind::kRace), &Finding::kind) > 0)
    std::erase_if(findings, [](const Finding& finding) { return finding.kind == name_of(HazardKind::kUninitialized); });

  std::set<std::tuple<std::string, std::string, int, std::string, int>> seen;
  std::erase_if(findings, [&](const Finding& finding) {
    const Site other = finding.other.value_or(Site{});
    return seen.size() == kMaxFindings ||
           !seen.emplace(finding.kind, finding.site.file, finding.site.line, other.file, other.line).second;
  });
}

}  // namespace fmha::sim
