#include "candidates/plugin/staging.hpp"

#include <algorithm>
#include <memory>
#include <numbers>
#include <utility>

#include "candidates/declarations.hpp"
#include "candidates/length_tables.hpp"

namespace fmha {
namespace {

HostBuffer downloaded(Device& device, const Placed& tensor) {
  HostBuffer bytes(tensor.spec.bytes());
  device.download(bytes.as(), tensor.address);
  return bytes;
}

HostBuffer filled(int64_t size, Gaps gaps) {
  HostBuffer bytes(size);
  fill_gaps(bytes.as(), gaps);
  return bytes;
}

/// Leaves out the rows past each sequence's length.
void copy_tokens(std::span<const int64_t> lengths, TensorSpec from, std::span<const std::byte> from_bytes,
                 const TensorSpec& to, std::span<std::byte> to_bytes) {
  from.shape[0] = 1;
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    from.shape[from.letters.find('s')] = lengths[i];
    copy_elements(from, from_bytes.subspan(i * from.strides[0] * from.element_bytes()), to,
                  to_bytes.subspan(i * to.strides[0] * to.element_bytes()));
  }
}

}  // namespace

Staging::Staging(Stage stage, const Bindings& buffers) : stage_(std::move(stage)), bindings_(buffers) {
  for (const TensorSpec& tensor : tensors_of(stage_.problem))
    originals_[tensor.name] = {tensor, buffers.at(tensor.name)};
  for (const TensorSpec& wanted : stage_.tensors) {
    const Placed& original = originals_.at(wanted.name);
    const bool changes_base = wanted.name == "lse" && stage_.lse == LseBase::kTwo;
    if (wanted.placement == Placement::kAlias)
      bindings_[wanted.name] = bindings_.at(wanted.alias);
    else if (stage_.place != stage_.home || changes_base || !wanted.lies_like(original.spec))
      add_copy(wanted, original);
  }
}

void Staging::add_copy(const TensorSpec& wanted, const Placed& original) {
  std::shared_ptr<StagedCopy>& copy = copies_[wanted.name];
  std::weak_ptr<StagedCopy>& shared = (*stage_.input_copies)[original.address];
  if (!wanted.is_output()) copy = shared.lock();
  if (!copy) {
    copy = std::make_shared<StagedCopy>(StagedCopy{DeviceBuffer(*stage_.place, wanted.name, wanted.padded_bytes())});
    if (wanted.is_output()) {
      copy->buffer.fill(kPoison);
    } else {
      copy->contents = filled(wanted.padded_bytes(), stage_.gaps);
      copy_elements(original.spec, downloaded(*stage_.home, original).as(), wanted, copy->contents->as());
      if (wanted.name == "lse" && stage_.lse == LseBase::kTwo)
        for (float& lse : copy->contents->as<float>()) lse = static_cast<float>(lse * std::numbers::log2e);
      copy->buffer.upload(copy->contents->as());
      shared = copy;
    }
  }
  bindings_[wanted.name] = copy->buffer.address();
}

std::map<std::string, Region> Staging::elsewhere(const Returned& returned) const {
  std::map<std::string, Region> regions;
  for (const auto& [name, copy] : copies_) regions[name] = {copy->buffer.address(), copy->buffer.bytes()};
  for (const auto& [name, output] : returned) regions[name] = {output.address, output.spec.bytes()};
  return regions;
}

void Staging::collect_input(const std::string& name) {
  if (!copies_.contains(name)) return;
  StagedCopy& copy = *copies_.at(name);
  copy.buffer.download(copy.contents.value().as());
  bring_home({*std::ranges::find(stage_.tensors, name, &TensorSpec::name), copy.buffer.address()}, false);
}

Collected Staging::collect(const Returned& returned) {
  Collected collected{.has_lse = stage_.lse != LseBase::kNone || stage_.problem.is_backward()};
  for (const TensorSpec& tensor : stage_.tensors) {
    if (!tensor.is_output() || (tensor.name == "lse" && !collected.has_lse)) continue;
    const Placed offered{tensor, bindings_.at(tensor.name)};
    const Placed& output = returned.contains(tensor.name) ? returned.at(tensor.name) : offered;
    bring_home(output, output.address != offered.address);
  }
  for (const auto& [name, copy] : copies_) {
    auto& [buffer, contents] = *copy;
    if (auto finding = buffer.inspect_guards()) collected.findings.push_back(std::move(*finding));
    if (auto finding = contents ? buffer.inspect_unchanged(contents->as()) : std::nullopt)
      collected.findings.push_back(std::move(*finding));
  }
  return collected;
}

void Staging::bring_home(const Placed& output, bool is_returned) {
  const Placed& home = originals_.at(output.spec.name);
  const bool changes_base = output.spec.name == "lse" && stage_.lse == LseBase::kTwo;
  // The padding of a tensor that the plug-in allocated may hold anything.
  const bool skips_padding = is_returned && stage_.problem.is_ragged() && !output.spec.letters.empty();
  if (stage_.place == stage_.home && !changes_base && !skips_padding && output.spec.lies_like(home.spec)) {
    if (output.address != home.address) stage_.home->copy(home.address, output.address, home.spec.bytes());
    return;
  }
  const HostBuffer found = downloaded(*stage_.place, output);
  HostBuffer arranged = filled(home.spec.bytes(), Gaps::kNan);
  if (skips_padding)
    copy_tokens(output.spec.name == "dk" || output.spec.name == "dv" ? stage_.problem.kv_lens : stage_.problem.q_lens,
                output.spec, found.as(), home.spec, arranged.as());
  else
    copy_elements(output.spec, found.as(), home.spec, arranged.as());
  if (changes_base)
    for (float& lse : arranged.as<float>()) lse = static_cast<float>(lse * std::numbers::ln2);
  stage_.home->upload(home.address, arranged.as());
}

PreparedKernel with_traits(PreparedKernel kernel, const Traits& traits, const Declarations& added, const Fit& fit,
                           const Problem& problem, Device& device) {
  kernel.declares = combined(traits.declares, added);
  kernel.is_lenient = traits.is_lenient;
  kernel.tuning = fit.tuning;
  std::ranges::move(length_tables(problem), std::back_inserter(kernel.workspaces));
  const Stage stage{problem, fit.tensors, traits.lse, &device, &device, gaps_for(kernel.declares)};
  kernel.bind = [stage, bind = std::move(kernel.bind)](const Bindings& buffers) {
    const auto staging = std::make_shared<Staging>(stage, buffers);
    Call call = bind(staging->bindings());
    call.elsewhere = [staging] { return staging->elsewhere(); };
    call.collect_input = [staging](const std::string& name) { staging->collect_input(name); };
    call.collect = [staging] { return staging->collect(); };
    return call;
  };
  return kernel;
}

}  // namespace fmha
