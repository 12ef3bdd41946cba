#include "candidates/builtin/candidate.hpp"

#include <utility>

namespace fmha {
namespace {

class BuiltinCandidate final : public Candidate {
 public:
  BuiltinCandidate(const Family& family, std::shared_ptr<const SourceFiles> sources)
      : Candidate(std::string(family.name)), family_(family), sources_(std::move(sources)) {}

  /// With those of the other families, so that one which it lacks makes a case unsupported and is not ignored.
  TuningAxes tuning_axes() const override { return {family_axes()}; }
  Features features() const override { return family_.support.takes; }

  OrUnsupported<Plan> preview(const Problem& problem, const Tuning& requested, const Target& target) const override {
    return make_plan(family_, problem, requested, target.device);
  }

 private:
  OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& requested,
                                                const Declarations& added, Device& device) const override {
    OrUnsupported<Plan> plan = make_plan(family_, problem, requested, device.spec());
    if (!plan) return plan.why();
    PreparedKernel kernel = prepare_plan(std::move(*plan), device, *sources_);
    kernel.declares = added;  // the source may be an edited copy
    return Alternatives{std::move(kernel)};
  }

  const Family& family_;
  std::shared_ptr<const SourceFiles> sources_;
};

}  // namespace

std::shared_ptr<const Candidate> builtin_candidate(const Family& family, std::shared_ptr<const SourceFiles> sources) {
  return std::make_shared<BuiltinCandidate>(family, std::move(sources));
}

std::set<std::string> family_axes() {
  std::set<std::string> names;
  for (const Family& family : families())
    for (const TuningAxis& axis : family.axes) names.emplace(axis.name);
  return names;
}

}  // namespace fmha
