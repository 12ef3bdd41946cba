#include "run/probe.hpp"

#include <algorithm>

#include "candidates/builtin/candidate.hpp"
#include "candidates/builtin/family.hpp"
#include "candidates/prepared.hpp"
#include "core/tensor.hpp"
#include "device/buffer_set.hpp"
#include "probes/judge.hpp"
#include "results/outcome.hpp"
#include "run/attention/group.hpp"

namespace fmha {
namespace {

/// A probe's matrices on a device.
class Matrices {
 public:
  explicit Matrices(Device& device) : buffers_(device) {}

  void add_input(const std::string& name, const Values& values, DType dtype) {
    Tensor tensor(dtype, {values.rows(), values.columns()});
    for (int row = 0; row < values.rows(); ++row)
      for (int column = 0; column < values.columns(); ++column) tensor.row(row).set(column, values(row, column));
    buffers_.add(name, std::ssize(tensor.bytes())).upload(tensor.bytes());
  }

  /// Filled with NaN.
  void add_output(const std::string& name, const Values& shape) {
    buffers_.add(name, std::ssize(std::as_bytes(std::span(shape.elements())))).fill(kPoison);
  }

  void read(const std::string& name, Values& values) {
    buffers_.at(name).download(std::as_writable_bytes(std::span(values.elements())));
  }

  Bindings bindings() const { return buffers_.bindings(); }

 private:
  BufferSet buffers_;
};

void run_kernel(const ProbeKernel& kernel, ProbeData data, const PreparedKernel& prepared, Device& device,
                const GroupEvents& events, Result& result) {
  const ProbeInputs inputs = make_inputs(kernel, data);
  ProbeOutputs outputs{.scores = inputs.probs, .output = inputs.q};
  Matrices matrices(device);
  matrices.add_input("q", inputs.q, DType::kBf16);
  matrices.add_input("k", inputs.k, DType::kBf16);
  matrices.add_input("v", inputs.v, DType::kBf16);
  matrices.add_input("probs", inputs.probs, DType::kFp32);
  matrices.add_output("scores", outputs.scores);
  matrices.add_output("output", outputs.output);
  matrices.add_output("columns", outputs.columns);

  events.running(0);
  prepared.bind(matrices.bindings())();
  record_outcome(device.finish(), result);
  events.running(std::nullopt);
  if (result.status == Status::kHang || result.status == Status::kFault) return;

  matrices.read("scores", outputs.scores);
  matrices.read("output", outputs.output);
  matrices.read("columns", outputs.columns);
  judge_probe(kernel, data, inputs, outputs, *result.check, result.notes);
  const auto wrong = std::ranges::find(result.check->comparisons, false, &Comparison::passed);
  if (wrong == result.check->comparisons.end()) return;
  result.status = Status::kFail;
  result.reason = wrong->reason;
}

/// Stops at the first kernel and data that fail.
void run_kernels(const Probe& probe, const SourceFiles& sources, Device& device, const GroupEvents& events,
                 Result& result) {
  result.check.emplace();
  for (const ProbeKernel& kernel : probe.kernels) {
    const PreparedKernel prepared = prepare_plan(plan_probe(kernel), device, sources);
    for (const ProbeData data : probe.data) {
      run_kernel(kernel, data, prepared, device, events, result);
      if (result.status != Status::kPass) return;
    }
  }
}

}  // namespace

GroupRunner probe_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources) {
  const auto shared_sources = std::make_shared<SourceFiles>(sources);
  Candidates whole;
  for (const Probe& probe : probes())
    if (const Family* family = find_family(probe.whole_kernel))
      whole.emplace(family->name, builtin_candidate(*family, shared_sources));
  const GroupRunner attention = attention_runner(device, whole, options);
  return [device = std::move(device), attention, options, &sources](const CaseGroup& group, const GroupEvents& events) {
    Result result = group.front().result(device->spec().id, Status::kPass);
    const Probe& probe = *std::ranges::find(probes(), result.id, &Probe::name);
    if (const auto plan = make_plan(*find_family("sm100-6warp"), {}, {}, device->spec()); !plan) {
      result.status = Status::kUnsupported;
      result.reason = plan.why().reason + "; try --device sim:sm100";
    } else if (probe.kernels.empty()) {
      return attention({{.id = result.id, .problem = probe.problem, .kernel = std::string(probe.whole_kernel)}},
                       events);
    } else {
      device->set_schedule(options.schedule_seed);
      run_kernels(probe, sources, *device, events, result);
    }
    return finish_alone(std::move(result), device->spec(), events);
  };
}

}  // namespace fmha
