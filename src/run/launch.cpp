#include "run/launch.hpp"

#include <optional>

#include "core/safetensors.hpp"
#include "results/outcome.hpp"
#include "run/job/candidate.hpp"
#include "run/job/device_buffer.hpp"

namespace fmha {
namespace {

/// What a workspace holds before the first launch, unless it starts at zero: NaN in every floating-point type.
constexpr std::byte kPoison{0xff};

/// The tensors of a file, then the plan's workspaces.
class LaunchBuffers {
 public:
  LaunchBuffers(Device& device, const std::string& load_path, const std::vector<Workspace>& workspaces)
      : workspaces_(workspaces) {
    if (!load_path.empty()) tensors_ = file_.emplace(load_path).tensors();
    for (const TensorInfo& tensor : tensors_) buffers_.emplace_back(device, tensor.name, tensor.bytes);
    for (const Workspace& workspace : workspaces) buffers_.emplace_back(device, workspace.name, workspace.bytes);
  }

  Bindings bindings() const {
    Bindings addresses;
    for (const DeviceBuffer& buffer : buffers_) addresses[buffer.name()] = buffer.address();
    return addresses;
  }

  void reset() {
    for (size_t i = 0; i < tensors_.size(); ++i) {
      std::vector<std::byte> bytes(tensors_[i].bytes);
      file_->read(tensors_[i], bytes);
      buffers_[i].upload(bytes);
    }
    for (size_t i = 0; i < workspaces_.size(); ++i)
      buffers_[tensors_.size() + i].fill(workspaces_[i].start == Workspace::Start::kZero ? std::byte{0} : kPoison);
  }

  void inspect_guards(std::vector<Finding>& findings) {
    for (DeviceBuffer& buffer : buffers_)
      if (std::optional<Finding> finding = buffer.inspect_guards()) findings.push_back(std::move(*finding));
  }

  void dump(const std::string& path) const {
    std::vector<std::vector<std::byte>> contents(tensors_.size());
    std::vector<TensorToWrite> tensors;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      contents[i].resize(tensors_[i].bytes);
      buffers_[i].download(contents[i]);
      tensors.push_back({tensors_[i].name, tensors_[i].dtype, tensors_[i].shape, contents[i]});
    }
    write_safetensors(path, tensors, file_ ? file_->metadata() : TensorMetadata());
  }

 private:
  const std::vector<Workspace>& workspaces_;
  std::optional<SafetensorsFile> file_;
  std::vector<TensorInfo> tensors_;
  std::vector<DeviceBuffer> buffers_;
};

Result launch(Result result, const Manifest& manifest, const RunOptions& options, Device& device,
              const JobEvents& events) {
  const Candidate candidate = candidate_for(manifest, device);
  LaunchBuffers buffers(device, options.load_path, manifest.plan.workspaces);
  const Call call = candidate.bind(buffers.bindings());
  result.counters = candidate.counters;
  result.status = Status::kPass;

  const int64_t runs = device.spec().simulated ? options.schedules : 1;
  for (int64_t run = 0; run < runs && result.status == Status::kPass; ++run) {
    buffers.reset();
    device.set_schedule(options.schedule_seed + run);
    events.running(0);
    call();
    Outcome outcome = device.finish();
    events.running(std::nullopt);
    const bool is_readable = device.spec().simulated || outcome.status == Outcome::Status::kCompleted;
    if (is_readable) buffers.inspect_guards(outcome.findings);
    record_outcome(std::move(outcome), result);
    if (is_readable && !options.dump_path.empty() && (run == 0 || result.status != Status::kPass))
      buffers.dump(options.dump_path);
  }
  return result;
}

}  // namespace

BatchRunner launch_runner(std::shared_ptr<Device> device, const Manifest& manifest, const RunOptions& options) {
  return [device = std::move(device), manifest, options](const Batch& batch, const JobEvents& events) {
    return finish_alone(launch(batch.front(), manifest, options, *device, events), device->spec(), events);
  };
}

}  // namespace fmha
