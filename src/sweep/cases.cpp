#include "sweep/cases.hpp"

#include <utility>

#include "candidates/builtin/family.hpp"
#include "results/report.hpp"

namespace fmha {
namespace {

/// A large sweep has few distinct ones.
using SharedSources = std::map<KernelSource, std::shared_ptr<const KernelSource>>;

/// Plug-ins and families run in one sweep, so each kernel is asked only for the tuning axes that it takes.
std::vector<Request> requests_of(const Product& product, const Registry& registry) {
  std::vector<Request> requests;
  for (const std::string& kernel : registry.names_matching(product.kernels))
    for (Tuning tuning : product.tunings) {
      if (const auto axes = tuning.empty() ? std::nullopt : registry.tuning_axes_of(kernel))
        std::erase_if(tuning, [&](const auto& axis) { return !axes->contains(axis.first); });
      if (Request request{kernel, std::move(tuning)}; requests.empty() || requests.back() != request)
        requests.push_back(std::move(request));
    }
  return requests;
}

/// Chooses the kernel.
Case case_for(const Problem& problem, const Request& request, const DeviceSpec& device,
              const std::optional<Variant>& tabled) {
  Case one{.problem = problem, .kernel = request.kernel, .request = request, .tuning = request.tuning};
  if (tabled && request.tuning.empty() && (request.kernel == kAutoKernel || request.kernel == tabled->kernel)) {
    one.kernel = tabled->kernel;
    one.request.from_table = tabled->tuning;
  } else if (request.kernel == kAutoKernel) {
    if (const OrUnsupported<const Family*> chosen = choose_family(problem, request.tuning, device))
      one.kernel = (*chosen)->name;
    else
      one.refusal = chosen.why();
  }
  one.id = result_id(problem, one.kernel, request.tuning);
  return one;
}

void preview(Case& one, const Candidate& candidate, const Target& target, SharedSources& sources) {
  if (one.request.kernel != kAutoKernel) one.request.kernel = candidate.request();
  const OrUnsupported<Plan> plan = candidate.preview(*one.problem, one.request.for_planner(), target);
  if (!plan) {
    one.refusal = plan.why();
    return;
  }
  one.tuning = plan->tuning;
  for (const Launch& launch : plan->launches) {
    if (!launch.kernel.path.ends_with(".cu")) continue;
    std::shared_ptr<const KernelSource>& shared = sources[launch.kernel];
    if (!shared) shared = std::make_shared<KernelSource>(launch.kernel);
    one.sources.push_back(shared);
  }
}

}  // namespace

std::vector<CaseGroup> plan_cases(const std::vector<Product>& products, const Registry& registry, const Target& target,
                                  const std::vector<TuningTable>& tables) {
  std::vector<CaseGroup> groups;
  std::map<std::string, size_t> group_of_problem;
  std::set<std::string> ids;
  SharedSources sources;
  for (const Product& product : products) {
    const std::vector<Request> requests = requests_of(product, registry);
    if (std::cmp_greater(ids.size() + product.problems.size() * requests.size(), kMaxResults))
      throw InputError("the sweep has more results than the limit of {}: shorten an axis, or name fewer kernels",
                       kMaxResults);
    for (const Problem& problem : product.problems) {
      const auto [place, is_new] = group_of_problem.emplace(id_of(problem), groups.size());
      CaseGroup& group = is_new ? groups.emplace_back() : groups[place->second];
      const std::optional<Variant> tabled = look_up(tables, problem, target.device);
      for (const Request& request : requests) {
        Case one = case_for(problem, request, target.device, tabled);
        if (!ids.insert(one.id).second) continue;
        if (!one.refusal) preview(one, *registry.candidates().at(one.kernel), target, sources);
        group.push_back(std::move(one));
      }
    }
  }
  return groups;
}

}  // namespace fmha
