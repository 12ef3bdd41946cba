// Times one launch of sm90-prefill on the simulator, hazard checks on: `sim_benchmark HEADS`.
#include <fmt/core.h>
#include <sys/resource.h>

#include <chrono>
#include <cstdlib>

#include "candidates/builtin/family.hpp"
#include "core/random.hpp"
#include "device/binding.hpp"
#include "device/compile/compiler.hpp"
#include "problem/layout.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

constexpr int64_t kTokens = 2048;
constexpr int64_t kHeadDim = 128;

/// Every head gets the same N(0, 1) values, so that the host holds next to nothing.
Bindings make_buffers(Device& device, const Problem& problem, const Plan& plan) {
  const DeviceLayout layout = layout_of(problem);
  Bindings buffers{{"o", device.allocate(layout.o.bytes(), "o")}, {"lse", device.allocate(layout.lse.bytes(), "lse")}};
  Tensor values(problem.dtype, {kTokens, kHeadDim});
  for (const char* name : {"q", "k", "v"}) {
    fill_normal(values, 1, Random(name[0]));
    buffers[name] = device.allocate(layout.q.bytes(), name);
    for (int64_t part = 0; part < problem.heads; ++part)
      device.upload(buffers[name] + part * values.bytes().size(), values.bytes());
  }
  for (const Workspace& workspace : plan.workspaces) {
    buffers[workspace.name] = device.allocate(workspace.bytes, workspace.name);
    device.fill(buffers[workspace.name], std::byte{0}, workspace.bytes);
    device.upload(buffers[workspace.name], workspace.contents);
  }
  return buffers;
}

int benchmark(int64_t heads) {
  const Problem problem{
      .heads = heads, .kv_heads = heads, .sq = kTokens, .sk = kTokens, .hd = kHeadDim, .hdv = kHeadDim};
  const std::unique_ptr<Device> device = make_simulator({});
  const Plan plan = *make_plan(*find_family("sm90-prefill"), problem, {}, device->spec());
  const Launch& launch = plan.launches.front();
  const CompiledKernel compiled = compile(launch.kernel, device->spec().arch);
  const Bindings buffers = make_buffers(*device, problem, plan);

  const auto start = std::chrono::steady_clock::now();
  device->enqueue(device->load(compiled), launch.shape, bind_arguments(launch, buffers, *device));
  const Outcome outcome = device->finish();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print(R"({{"seconds": {}, "peak_bytes": {}, "tensor_bytes": {}, "mma_flops": {}}})"
             "\n",
             elapsed.count(), usage.ru_maxrss * 1024, layout_of(problem).bytes(), outcome.counters.at("mma_flops"));
  return outcome.findings.empty() ? EXIT_SUCCESS : EXIT_FAILURE;
}

}  // namespace
}  // namespace fmha

int main(int argc, char** argv) { return fmha::benchmark(argc > 1 ? std::atoi(argv[1]) : 4); }
