#include "candidates/prepared.hpp"

#include <algorithm>

#include "device/compile/ptxas_report.hpp"

namespace fmha {
namespace {

struct BoundLaunch {
  KernelHandle kernel;
  LaunchShape shape;
  std::vector<std::vector<std::byte>> arguments;
};

}  // namespace

PreparedKernel prepare_plan(Plan plan, Device& device, const SourceFiles& files) {
  Counters counters;
  const auto keep_largest = [&](const std::string& name, int64_t count) {
    counters[name] = std::max(counters[name], count);
  };
  std::vector<KernelHandle> kernels;
  std::vector<Finding> warnings;
  for (const Launch& launch : plan.launches) {
    const CompiledKernel compiled = compile(launch.kernel, device.spec().arch, files);
    kernels.push_back(device.load(compiled));
    for (const auto& [name, count] : compiled.counters) keep_largest(name, count);
    add_findings(warnings, ptxas_findings(compiled.log, compiled.entry));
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
          .warnings = std::move(warnings),
          .workspaces = std::move(plan.workspaces),
          .bind = std::move(bind)};
}

}  // namespace fmha
