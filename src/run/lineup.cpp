#include "run/lineup.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "candidates/builtin/family.hpp"
#include "core/error.hpp"
#include "core/file.hpp"
#include "core/text.hpp"
#include "run/estimate.hpp"
#include "run/job/tools.hpp"
#include "run/profile.hpp"

namespace fmha {
namespace {

void mark_unsupported(Result& blank, const std::string& reason) {
  blank.status = Status::kUnsupported;
  blank.reason = reason;
}

Result blank_for(const Problem& problem, const Request& request, const DeviceSpec& device,
                 const std::string& why_no_peer, const Plugins& plugins, const std::optional<Variant>& tabled) {
  Result blank{.problem = problem,
               .kernel = request.kernel,
               .tuning = request.tuning,
               .request = request,
               .device = device.id,
               .work = work_of(problem)};
  if (tabled && request.tuning.empty() && (request.kernel == kAutoKernel || request.kernel == tabled->kernel)) {
    blank.kernel = tabled->kernel;
    blank.request.from_table = tabled->tuning;
  } else if (request.kernel == kAutoKernel) {
    if (const OrUnsupported<const Family*> chosen = choose_family(problem, request.tuning, device))
      blank.kernel = (*chosen)->name;
    else
      mark_unsupported(blank, chosen.why().reason);
  }
  const auto foresee = [&](const OrUnsupported<Plan>& plan) {
    if (plan)
      blank.tuning = plan->tuning;
    else
      mark_unsupported(blank, plan.why().reason);
  };
  if (const auto plugin = plugins.find(blank.kernel); plugin != plugins.end()) {
    blank.request.kernel = plugin->second->request();
    foresee(plugin->second->preview(problem, request.tuning, device));
  } else if (const Family* family = find_family(blank.kernel)) {
    foresee(make_plan(*family, problem, blank.request.for_planner(), device));
  } else if (blank.kernel == kPeerKernel && !why_no_peer.empty()) {
    mark_unsupported(blank, why_no_peer);
  }
  blank.id = result_id(problem, blank.kernel, request.tuning);
  return blank;
}

std::optional<std::set<std::string>> axes_of(const std::string& kernel, const Plugins& plugins) {
  return plugins.contains(kernel) ? plugins.at(kernel)->tuning_axes().names : family_axes();
}

/// Plug-ins and families race in one sweep, so each side is asked only for the axes that it has.
Tuning tuning_for(const std::string& kernel, Tuning tuning, const Plugins& plugins) {
  if (kernel == kPeerKernel || tuning.empty()) return {};
  if (const auto axes = axes_of(kernel, plugins))
    std::erase_if(tuning, [&](const auto& axis) { return !axes->contains(axis.first); });
  return tuning;
}

std::vector<Request> requests_of(const Product& product, const Plugins& plugins) {
  std::vector<Request> requests;
  for (const std::string& kernel : kernels_named(product.kernels, plugins))
    for (const Tuning& tuning : product.tunings)
      if (Request request{kernel, tuning_for(kernel, tuning, plugins)}; requests.empty() || requests.back() != request)
        requests.push_back(std::move(request));
  return requests;
}

OrUnsupported<Alternatives> candidates_from(const SourceFiles& sources, const Declarations& declares,
                                            const Entrant& entrant, const Problem& problem, Device& device) {
  const Family* family = find_family(entrant.kernel);
  if (family == nullptr) return make_candidates(entrant, problem, device);
  OrUnsupported<Plan> plan = make_plan(*family, problem, entrant.tuning, device.spec());
  if (!plan) return plan.why();
  Candidate candidate = candidate_for(std::move(*plan), device, sources);
  candidate.declares = declares;
  return Alternatives{std::move(candidate)};
}

}  // namespace

std::set<std::string> family_axes() {
  std::set<std::string> names;
  for (const Family& family : families())
    for (const TuningAxis& axis : family.axes) names.emplace(axis.name);
  return names;
}

std::vector<std::string> builtin_kernels() {
  std::vector<std::string> names;
  for (const Family& family : families()) names.emplace_back(family.name);
  names.emplace_back(kPeerKernel);
  return names;
}

std::vector<std::string> kernels_named(const Setting& names, const Plugins& plugins) {
  std::vector<std::string> known = builtin_kernels();
  std::vector<std::string> kernels;
  for (const std::string& word : names.words()) {
    if (plugins.contains(word)) {
      kernels.push_back(word);
      continue;
    }
    const std::string pattern = replace_all(to_lower(word), "_", "-");
    const size_t before = kernels.size();
    if (pattern == kAutoKernel) kernels.push_back(pattern);
    for (const std::string& name : known)
      if (pattern == "all" || fnmatch(pattern.c_str(), name.c_str(), 0) == 0) kernels.push_back(name);
    if (kernels.size() > before) continue;
    known.insert(known.end(), {std::string(kAutoKernel), "all"});
    names.fail(fmt::format("no kernel matches '{}'; {}", word, suggest(word, known)));
  }
  return kernels;
}

void require_tuning_axis(const std::string& name, const Setting& setting, const std::vector<Product>& products,
                         const Plugins& plugins) {
  std::set<std::string> known;
  for (const Product& product : products)
    for (const std::string& kernel : kernels_named(product.kernels, plugins)) {
      auto axes = axes_of(kernel, plugins);
      if (!axes) return;
      known.merge(*axes);
    }
  if (known.contains(name)) return;
  setting.fail(fmt::format("no kernel has the tuning axis '{}'; {}", name,
                           known.empty() ? "those named declare none" : suggest(name, {known.begin(), known.end()})));
}

std::vector<Batch> line_up(const std::vector<Product>& products, const DeviceSpec& device,
                           const std::string& why_no_peer, const Plugins& plugins,
                           const std::vector<TuningTable>& tables) {
  std::vector<Batch> batches;
  std::map<std::string, size_t> batch_of_problem;
  std::set<std::string> ids;
  for (const Product& product : products) {
    const std::vector<Request> requests = requests_of(product, plugins);
    if (std::cmp_greater(ids.size() + product.problems.size() * requests.size(), kMaxResults))
      throw InputError("the sweep has more results than the limit of {}: shorten an axis, or name fewer kernels",
                       kMaxResults);
    for (const Problem& problem : product.problems) {
      const auto [place, is_new] = batch_of_problem.emplace(id_of(problem), batches.size());
      Batch& batch = is_new ? batches.emplace_back() : batches[place->second];
      const std::optional<Variant> tabled = look_up(tables, problem, device);
      for (const Request& request : requests)
        if (Result blank = blank_for(problem, request, device, why_no_peer, plugins, tabled);
            ids.insert(blank.id).second)
          batch.push_back(std::move(blank));
    }
  }
  return batches;
}

Job job_of(const Batch& batch) {
  Job job{.problem = batch.front().problem.value()};
  for (const Result& blank : batch)
    if (blank.status != Status::kUnsupported)
      job.entrants.push_back({.kernel = blank.kernel, .tuning = blank.request.for_planner(), .result_id = blank.id});
  return job;
}

void require_memory(const std::vector<Batch>& batches, const RunOptions& options, const DeviceSpec& device,
                    int64_t host_bytes) {
  for (const Batch& batch : batches) {
    const Job job = job_of(batch);
    const JobEstimate estimate = estimate_job(job, options, device);
    const auto require = [&](double needed, int64_t available, std::string_view owner) {
      if (needed > static_cast<double>(available))
        throw InputError("{} needs {} of memory and {} has {}: lower {}{}--batch, --heads, --sq or --sk",
                         id_of(job.problem), format_bytes(needed), owner, format_bytes(static_cast<double>(available)),
                         job.problem.page_size > job.problem.sk ? "--page-size, " : "",
                         job.problem.has_lists() ? "--topk, " : "");
    };
    if (!device.simulated) require(estimate.device_bytes, device.memory_bytes, device.id);
    require(estimate.host_bytes, host_bytes, "the host");
  }
}

std::vector<KernelSource> sources_of(const std::vector<Batch>& batches, const DeviceSpec& device,
                                     const Plugins& plugins) {
  std::set<KernelSource> sources;
  for (const Batch& batch : batches) {
    const Job job = job_of(batch);
    for (KernelSource& source : kernel_sources_of(job, device)) sources.insert(std::move(source));
    for (const Entrant& entrant : job.entrants)
      if (const auto plugin = plugins.find(entrant.kernel); plugin != plugins.end())
        if (const OrUnsupported<Plan> plan = plugin->second->preview(job.problem, entrant.tuning, device))
          for (const Launch& launch : plan->launches)
            if (launch.kernel.path.ends_with(".cu")) sources.insert(launch.kernel);
  }
  return {sources.begin(), sources.end()};
}

SourceFiles sources_from(const std::string& folder) {
  namespace fs = std::filesystem;
  SourceFiles sources;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, failure))
    if (const fs::path type = entry.path().extension(); type == ".cu" || type == ".cuh" || type == ".hpp")
      sources[entry.path().lexically_relative(folder)] = read_file(entry.path());
  if (failure) throw InputError("cannot read {}: {}", folder, failure.message());
  if (std::ranges::none_of(sources, [](const auto& file) { return embedded_sources().contains(file.first); }))
    throw InputError(
        "{} replaces no built-in source: it must be laid out as kernels/ is, with files such as sm90/prefill.cu",
        folder);
  sources.insert(embedded_sources().begin(), embedded_sources().end());
  return sources;
}

BatchRunner attention_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources,
                             const Plugins& plugins) {
  JobTools tools;
  if (options.screening) tools.time = screen_calls;
  tools.make = [&sources, plugins, options](const Entrant& entrant, const Problem& problem, Device& on) {
    OrUnsupported<Alternatives> alternatives =
        plugins.contains(entrant.kernel) ? plugin_candidates(*plugins.at(entrant.kernel), options, entrant, problem, on)
                                         : candidates_from(sources, options.declares, entrant, problem, on);
    if (alternatives && options.profile)
      for (Candidate& candidate : *alternatives) mark_for_profiler(candidate, entrant.result_id);
    return alternatives;
  };
  return [device = std::move(device), options, tools](const Batch& batch, const JobEvents& events) {
    return run_job(job_of(batch), options, *device, events, tools);
  };
}

}  // namespace fmha
