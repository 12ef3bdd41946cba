#include "run/job/candidate.hpp"

#include <algorithm>
#include <utility>

#include "candidates/builtin/family.hpp"
#include "candidates/cudnn/cudnn.hpp"
#include "gpu/gpu.hpp"
#include "run/job/device_buffer.hpp"

namespace fmha {
namespace {

struct BoundLaunch {
  KernelHandle kernel;
  LaunchShape shape;
  std::vector<std::vector<std::byte>> arguments;
};

OrUnsupported<Alternatives> cudnn_candidates(const Problem& problem, Device& device) {
  auto* gpu = dynamic_cast<Gpu*>(&device);
  if (gpu == nullptr) return unsupported("cuDNN needs a GPU, and {} is a simulator", device.spec().id);
  auto made = make_cudnn_attention(problem, *gpu);
  if (!made) return made.why();

  const std::shared_ptr<CudnnAttention> attention = std::move(*made);
  Alternatives alternatives;
  for (int64_t plan = 0; plan < attention->plan_count(); ++plan)
    alternatives.push_back({.declares = {.deterministic = false, .bears_unseen_nan = false},
                            .counters = {{"cudnn_plan", plan}, {"cudnn_plans", attention->plan_count()}},
                            .workspaces = {{.name = "workspace", .bytes = attention->workspace_bytes()}},
                            .bind = [attention, plan](const Bindings& buffers) -> Call {
                              return [attention, plan, buffers] { attention->enqueue(plan, buffers); };
                            }});
  if (alternatives.empty()) return unsupported("cuDNN has no plan for this problem");
  return alternatives;
}

}  // namespace

Candidate candidate_for(Plan plan, Device& device, const SourceFiles& files) {
  Counters counters;
  const auto keep_largest = [&](const std::string& name, int64_t count) {
    counters[name] = std::max(counters[name], count);
  };
  std::vector<KernelHandle> kernels;
  for (const Launch& launch : plan.launches) {
    const CompiledKernel compiled = compile(launch.kernel, device.spec().arch, files);
    kernels.push_back(device.load(compiled));
    for (const auto& [name, count] : compiled.counters) keep_largest(name, count);
    keep_largest("shared_bytes", launch.shape.shared_bytes);
  }
  auto bind = [&device, kernels, launches = std::move(plan.launches)](const Bindings& buffers) -> Call {
    std::vector<BoundLaunch> bound;
    for (size_t i = 0; i < launches.size(); ++i)
      bound.push_back({kernels[i], launches[i].shape, bind_arguments(launches[i], buffers, device)});
    return [&device, bound = std::move(bound)] {
      for (const BoundLaunch& launch : bound) device.enqueue(launch.kernel, launch.shape, launch.arguments);
    };
  };
  return {.tuning = std::move(plan.tuning),
          .counters = std::move(counters),
          .workspaces = std::move(plan.workspaces),
          .bind = std::move(bind)};
}

Candidate candidate_for(const Manifest& manifest, Device& device) {
  Candidate candidate = candidate_for(manifest.plan, device);
  candidate.bind = [&device, stored = manifest.stored, bind = std::move(candidate.bind)](Bindings buffers) -> Call {
    const auto storage = std::make_shared<std::vector<DeviceBuffer>>();
    for (const auto& [name, value] : stored) {
      DeviceBuffer& buffer = storage->emplace_back(device, name, std::ssize(value.bytes));
      buffer.upload(bind_arguments({.arguments = {value}}, buffers, device).front());
      buffers[name] = buffer.address();
    }
    return [storage, call = bind(buffers)] { call(); };
  };
  return candidate;
}

OrUnsupported<Alternatives> make_candidates(const Entrant& entrant, const Problem& problem, Device& device) {
  if (entrant.kernel == "cudnn") return cudnn_candidates(problem, device);
  const Family* family = find_family(entrant.kernel);
  if (family == nullptr) throw InputError("there is no kernel '{}'", entrant.kernel);
  auto plan = make_plan(*family, problem, entrant.tuning, device.spec());
  if (!plan) return plan.why();
  return Alternatives{candidate_for(std::move(*plan), device)};
}

}  // namespace fmha
