#include "sweep/sweep.hpp"

#include <filesystem>

#include "core/text.hpp"
#include "device/compile/compiler.hpp"
#include "run/attention/group.hpp"
#include "sweep/cases.hpp"
#include "sweep/commands.hpp"
#include "sweep/estimate.hpp"
#include "sweep/resume.hpp"
#include "sweep/running.hpp"
#include "sweep/selection.hpp"
#include "sweep/shrink/failures.hpp"
#include "sweep/sources.hpp"

namespace fmha {
namespace {

/// With the options that follow from the kernels it names.
SweepRequest completed(SweepRequest request) {
  size_t results = 0;
  for (const Product& product : request.products) {
    const std::vector<std::string> kernels = request.registry.names_matching(product.kernels);
    request.session.wants_peer |= std::ranges::count(kernels, kPeerKernel) > 0;
    results += product.problems.size() * kernels.size() * product.tunings.size();
  }
  request.run.dump_per_result = results > 1;
  for (const auto& [name, candidate] : request.registry.candidates())
    request.session.starts_slowly |= candidate->starts_slowly();
  return request;
}

/// A peer that was named is never quietly left out on a GPU. "all" and globs take what there is.
void require_peer(const std::vector<Product>& products, const Target& target) {
  if (!target.device.capabilities().measures_time || target.why_no_cudnn.empty()) return;
  for (const Product& product : products)
    for (const std::string& word : product.kernels.words())
      if (to_lower(word) == kPeerKernel) throw EnvironmentError("{} cannot run: {}", kPeerKernel, target.why_no_cudnn);
}

}  // namespace

Sweep::Sweep(SweepRequest request)
    : request_(completed(std::move(request))), session_(request_.session, [this](std::shared_ptr<Device> device) {
        return attention_runner(std::move(device), request_.registry.candidates(), request_.run);
      }) {
  session_.announce();
  require_peer(request_.products, session_.target());
  if (request_.run.explain && !session_.device().simulated)
    throw InputError("--explain needs the simulator, which sees the operands of each MMA: add --device sim:sm{}",
                     session_.device().arch);
  report_ = session_.new_report(method_of(request_.run, session_.device().capabilities()));
  if (!request_.kernel_dir.empty()) report_.method["kernel-dir"] = std::filesystem::absolute(request_.kernel_dir);
  request_.tables.record(report_);
}

void Sweep::select() {
  const DeviceSpec& device = session_.device();
  groups_ = plan_cases(request_.products, request_.registry, session_.target(), request_.tables.tables());
  const std::string example = groups_.front().front().id;
  filter(groups_, request_.filters);
  if (groups_.empty()) throw InputError("--filter matches no id; ids look like {}", example);
  report_.coverage = take_shard(groups_, request_.shard, request_.shards);
  for (CaseGroup& group : groups_)
    for (Case& one : group) one.repro = repro_command(one, device.id, report_.method);
  require_memory(groups_, request_.run, device, host_memory_bytes());
  request_.tables.note_unused_entries(groups_, device);
}

void Sweep::resume(const std::string& report_file) {
  fmha::resume(groups_, report_, report_file);
  is_resumed_ = true;
}

bool Sweep::run(const std::string& report_file) {
  std::ranges::move(take_unsupported(groups_, session_.device().id), std::back_inserter(report_.results));
  const std::vector<KernelSource> sources = sources_of(groups_);
  if (!sources.empty()) report_.environment.nvrtc_version = nvrtc_version(session_.device().arch);
  precompile(sources, session_.device().arch, request_.registry.sources());
  if (!is_resumed_) set_journal_aside(report_file);
  return run_groups(session_, std::exchange(groups_, {}), request_.run, report_, report_file);
}

void Sweep::shrink() { shrink_failures(report_, request_.registry, request_.run, request_.session); }

}  // namespace fmha
