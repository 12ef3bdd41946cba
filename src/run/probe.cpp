#include "run/probe.hpp"

#include <algorithm>

#include "candidates/builtin/family.hpp"
#include "core/tensor.hpp"
#include "probes/judge.hpp"
#include "results/outcome.hpp"
#include "run/job/candidate.hpp"
#include "run/job/device_buffer.hpp"
#include "run/lineup.hpp"

namespace fmha {
namespace {

constexpr const char* kWholeStage = "sm100-6warp";

/// A probe's matrices on a device.
class Matrices {
 public:
  explicit Matrices(Device& device) : device_(device) {}

  void add_input(const std::string& name, const Values& values, DType dtype) {
    Tensor tensor(dtype, {values.rows(), values.columns()});
    for (int row = 0; row < values.rows(); ++row)
      for (int column = 0; column < values.columns(); ++column) tensor.row(row).set(column, values(row, column));
    add(name, std::ssize(tensor.bytes())).upload(tensor.bytes());
  }

  /// Filled with NaN.
  void add_output(const std::string& name, const Values& shape) {
    add(name, std::ssize(std::as_bytes(std::span(shape.elements())))).fill(std::byte{0xff});
  }

  void read(const std::string& name, Values& values) const {
    buffers_.at(name).download(std::as_writable_bytes(std::span(values.elements())));
  }

  const Bindings& bindings() const { return bindings_; }

 private:
  DeviceBuffer& add(const std::string& name, int64_t bytes) {
    DeviceBuffer& buffer = buffers_.try_emplace(name, device_, name, bytes).first->second;
    bindings_[name] = buffer.address();
    return buffer;
  }

  Device& device_;
  std::map<std::string, DeviceBuffer> buffers_;
  Bindings bindings_;
};

void run_kernel(const ProbeKernel& kernel, ProbeData data, const Candidate& candidate, Device& device,
                const JobEvents& events, Result& result) {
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
  candidate.bind(matrices.bindings())();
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
void run_kernels(const Probe& probe, const SourceFiles& sources, Device& device, const JobEvents& events,
                 Result& result) {
  result.status = Status::kPass;
  result.check.emplace();
  for (const ProbeKernel& kernel : probe.kernels) {
    const Candidate candidate = candidate_for(plan_probe(kernel), device, sources);
    for (const ProbeData data : probe.data) {
      run_kernel(kernel, data, candidate, device, events, result);
      if (result.status != Status::kPass) return;
    }
  }
}

}  // namespace

BatchRunner probe_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources) {
  const BatchRunner attention = attention_runner(device, options, sources);
  return [device = std::move(device), attention, options, &sources](const Batch& batch, const JobEvents& events) {
    Result result = batch.front();
    const Probe& probe = *std::ranges::find(probes(), result.id, &Probe::name);
    if (const auto plan = make_plan(*find_family(kWholeStage), whole_stage_problem(), {}, device->spec()); !plan) {
      result.status = Status::kUnsupported;
      result.reason = plan.why().reason + "; try --device sim:sm100";
    } else if (probe.kernels.empty()) {
      result.problem = whole_stage_problem();
      result.kernel = result.request.kernel = kWholeStage;
      return attention({result}, events);
    } else {
      device->set_schedule(options.schedule_seed);
      run_kernels(probe, sources, *device, events, result);
    }
    return finish_alone(std::move(result), device->spec(), events);
  };
}

}  // namespace fmha
