#include "candidates/cudnn/candidate.hpp"

#include <algorithm>

#include "candidates/cudnn/cudnn.hpp"
#include "candidates/length_tables.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

class CudnnCandidate final : public Candidate {
 public:
  using Candidate::Candidate;

  TuningAxes tuning_axes() const override { return {std::set<std::string>{}}; }
  Features features() const override {
    return basic_features() + Features{"fp8",     "window", "band",  "alibi",    "sinks",
                                       "strides", "ragged", "paged", "backward", "deterministic"};
  }

  OrUnsupported<Plan> preview(const Problem& /*problem*/, const Tuning& /*requested*/,
                              const Target& target) const override {
    if (!target.why_no_cudnn.empty()) return Unsupported{target.why_no_cudnn};
    return Plan{};
  }

 private:
  std::optional<Unsupported> attach(Device& device) const override {
    if (dynamic_cast<Gpu*>(&device) != nullptr) return std::nullopt;
    return unsupported("cuDNN needs a GPU, and {} is a simulator", device.spec().id);
  }

  Unsupported refuse(const Features& lacking) const override {
    return unsupported("the cuDNN peer is not set up for {}", join(lacking.phrases(), ", "));
  }

  OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& /*requested*/,
                                                const Declarations& /*added*/, Device& device) const override {
    if (problem.is_backward() && problem.is_ragged())
      return unsupported("the cuDNN peer's backward pass is not set up for a ragged batch");
    if (std::ranges::any_of(problem.q_lens, [&](int64_t queries) { return queries != problem.sq; }))
      return unsupported("cuDNN writes the padding rows of O, so its sequences may differ only in their keys");
    if (std::ranges::count(problem.kv_lens, 0) > 0) return unsupported("cuDNN gives NaN for a sequence with no keys");
    auto made = make_cudnn_attention(problem, dynamic_cast<Gpu&>(device));
    if (!made) return made.why();
    const std::shared_ptr<CudnnAttention> attention = std::move(*made);
    std::vector<Workspace> workspaces = length_tables(problem);
    if (problem.dtype == DType::kFp8) {
      workspaces.push_back(table_of(CudnnScalars::kBuffer, std::vector<CudnnScalars>(1)));
      for (const char* maximum : CudnnScalars::kMaxima) workspaces.push_back({maximum, sizeof(float)});
    }
    workspaces.push_back({.name = "workspace", .bytes = attention->workspace_bytes()});
    Alternatives alternatives;
    for (int64_t plan = 0; plan < attention->plan_count(); ++plan)
      alternatives.push_back({.declares = {.deterministic = false, .tolerates_unseen_nan = false},
                              .counters = {{"cudnn_plan", plan}, {"cudnn_plans", attention->plan_count()}},
                              .workspaces = workspaces,
                              .bind = [attention, plan](const Bindings& buffers) -> Call {
                                return [attention, plan, buffers] { attention->enqueue(plan, buffers); };
                              }});
    if (alternatives.empty()) return unsupported("cuDNN has no plan for this problem");
    return alternatives;
  }
};

}  // namespace

std::shared_ptr<const Candidate> cudnn_candidate(std::string request) {
  return std::make_shared<CudnnCandidate>(std::move(request));
}

}  // namespace fmha
