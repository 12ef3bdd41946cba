#include "run/launch.hpp"

#include <deque>
#include <optional>

#include "candidates/manifest/prepare.hpp"
#include "core/safetensors.hpp"
#include "device/workspaces.hpp"
#include "results/data_warnings.hpp"
#include "results/outcome.hpp"

namespace fmha {
namespace {

/// The tensors of a file, then the plan's workspaces.
class LaunchBuffers {
 public:
  LaunchBuffers(Device& device, const std::string& load_path, const std::vector<Workspace>& workspaces)
      : tensors_(device) {
    if (!load_path.empty()) infos_ = file_.emplace(load_path).tensors();
    for (const TensorInfo& tensor : infos_) tensors_.add(tensor.name, tensor.bytes);
    workspaces_.emplace(device, workspaces);
  }

  Bindings bindings() const { return workspaces_->added_to(tensors_.bindings()); }

  void reset() {
    for (const TensorInfo& tensor : infos_) {
      std::vector<std::byte> bytes(tensor.bytes);
      file_->read(tensor, bytes);
      tensors_.at(tensor.name).upload(bytes);
    }
    workspaces_->reset();
  }

  void inspect_guards(std::vector<Finding>& findings) {
    tensors_.inspect_guards(findings);
    workspaces_->inspect_guards(findings);
  }

  void dump(const std::string& path) {
    std::deque<std::vector<std::byte>> contents;
    std::vector<TensorToWrite> tensors;
    for (const TensorInfo& tensor : infos_) {
      tensors_.at(tensor.name).download(contents.emplace_back(tensor.bytes));
      tensors.push_back({tensor.name, tensor.dtype, tensor.shape, contents.back()});
    }
    write_safetensors(path, tensors, file_ ? file_->metadata() : TensorMetadata());
  }

 private:
  std::optional<SafetensorsFile> file_;
  std::vector<TensorInfo> infos_;
  BufferSet tensors_;
  std::optional<Workspaces> workspaces_;
};

Result launch(Result result, const Manifest& manifest, const RunOptions& options, Device& device,
              const GroupEvents& events) {
  const PreparedKernel prepared = prepare_manifest(manifest, device);
  LaunchBuffers buffers(device, options.load_path, manifest.plan.workspaces);
  const Call call = prepared.bind(buffers.bindings());
  result.counters = prepared.counters;
  result.findings = prepared.warnings;

  const int64_t runs = options.schedules_on(device.spec());
  for (int64_t run = 0; run < runs && result.status == Status::kPass; ++run) {
    buffers.reset();
    device.set_schedule(options.schedule_seed + run);
    if (run == 0 && options.timing) device.predict(options.prediction(options.predicts_only));
    events.running(0);
    call();
    Outcome outcome = device.finish();
    events.running(std::nullopt);
    const bool is_readable =
        device.spec().capabilities().survives_faults || outcome.status == Outcome::Status::kCompleted;
    if (is_readable) buffers.inspect_guards(outcome.findings);
    for (Finding& finding : outcome.findings) apply_rules(options.allowed, finding);
    if (options.predicts_only) outcome.counters.clear();
    record_outcome(std::move(outcome), result);
    settle_without_reference(result, /*has_program_failed=*/false, options.allowed);
    if (is_readable && !options.dump_path.empty() && (run == 0 || result.status != Status::kPass))
      buffers.dump(options.dump_path);
  }
  if (options.predicts_only) leave_unchecked(result);
  if (is_failure(result.status)) result.prediction.reset();
  if (result.inspection) save_values(*result.inspection, options.inspect_dump_path);
  return result;
}

}  // namespace

GroupRunner launch_runner(std::shared_ptr<Device> device, const Manifest& manifest, const RunOptions& options) {
  return [device = std::move(device), manifest, options](const CaseGroup& group, const GroupEvents& events) {
    return finish_alone(
        launch(group.front().result(device->spec().id, Status::kPass), manifest, options, *device, events),
        device->spec(), events);
  };
}

}  // namespace fmha
