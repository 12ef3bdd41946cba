#include "plugins/staging.hpp"

#include <algorithm>
#include <memory>
#include <numbers>
#include <utility>

#include "check/tensors.hpp"
#include "run/declarations.hpp"

namespace fmha {
namespace {

HostBuffer downloaded(Device& device, const Placed& tensor) {
  HostBuffer bytes(tensor.operand.bytes());
  device.download(bytes.as(), tensor.address);
  return bytes;
}

HostBuffer filled(int64_t size, Gaps gaps) {
  HostBuffer bytes(size);
  fill_gaps(bytes.as(), gaps);
  return bytes;
}

/// Leaves out the rows past each sequence's length.
void copy_queries(const Problem& problem, Operand from, std::span<const std::byte> from_bytes, const Operand& to,
                  std::span<std::byte> to_bytes) {
  from.shape[0] = 1;
  for (int64_t i = 0; i < problem.batch; ++i) {
    from.shape[dimensions_of(from.name).find('s')] = problem.q_lens[i];
    copy_elements(from, from_bytes.subspan(i * from.strides[0] * from.element_bytes), to,
                  to_bytes.subspan(i * to.strides[0] * to.element_bytes));
  }
}

}  // namespace

Staging::Staging(Stage stage, const Bindings& buffers) : stage_(std::move(stage)), bindings_(buffers) {
  for (const Operand& operand : plugin_operands(stage_.problem))
    originals_[operand.name] = {operand, buffers.at(operand.name)};
  for (const Operand& wanted : stage_.operands) {
    const Placed& original = originals_.at(wanted.name);
    const bool changes_base = wanted.name == "lse" && stage_.lse == LseBase::kTwo;
    if (wanted.name == "v" && stage_.problem.shared_kv)
      bindings_["v"] = bindings_.at("k");
    else if (stage_.place != stage_.home || changes_base || !wanted.lies_like(original.operand))
      add_copy(wanted, original);
  }
}

void Staging::add_copy(const Operand& wanted, const Placed& original) {
  Copy& copy = copies_.emplace_back(DeviceBuffer(*stage_.place, wanted.name, wanted.padded_bytes()));
  bindings_[wanted.name] = copy.buffer.address();
  if (wanted.is_output()) return copy.buffer.fill(kPoison);
  HostBuffer contents = filled(wanted.padded_bytes(), stage_.gaps);
  copy_elements(original.operand, downloaded(*stage_.home, original).as(), wanted, contents.as());
  copy.buffer.upload(contents.as());
  copy.contents = std::move(contents);
}

void Staging::poison(const Returned& returned) {
  for (Copy& copy : copies_)
    if (!copy.contents) copy.buffer.fill(kPoison);
  for (const auto& [name, output] : returned) stage_.place->fill(output.address, kPoison, output.operand.bytes());
}

Collected Staging::collect(const Returned& returned) {
  Collected collected{.has_lse = stage_.lse != LseBase::kNone};
  for (const Operand& operand : stage_.operands) {
    if (!operand.is_output() || (operand.name == "lse" && !collected.has_lse)) continue;
    const Placed offered{operand, bindings_.at(operand.name)};
    const Placed& output = returned.contains(operand.name) ? returned.at(operand.name) : offered;
    bring_home(output, output.address != offered.address);
  }
  for (auto& [buffer, contents] : copies_) {
    if (auto finding = buffer.inspect_guards()) collected.findings.push_back(std::move(*finding));
    if (const auto offset = contents ? buffer.first_difference(contents->as()) : std::nullopt)
      collected.findings.push_back(
          {.kind = "input-modified",
           .message = fmt::format("the kernel changed its input '{}', first at byte {}", buffer.name(), *offset)});
  }
  return collected;
}

void Staging::bring_home(const Placed& output, bool is_returned) {
  const Placed& home = originals_.at(output.operand.name);
  const bool changes_base = output.operand.name == "lse" && stage_.lse == LseBase::kTwo;
  // The padding of a tensor that the plug-in allocated may hold anything.
  const bool skips_padding = is_returned && stage_.problem.is_ragged();
  if (stage_.place == stage_.home && !changes_base && !skips_padding && output.operand.lies_like(home.operand)) {
    if (output.address != home.address) stage_.home->copy(home.address, output.address, home.operand.bytes());
    return;
  }
  const HostBuffer found = downloaded(*stage_.place, output);
  HostBuffer arranged = filled(home.operand.bytes(), Gaps::kNan);
  if (skips_padding)
    copy_queries(stage_.problem, output.operand, found.as(), home.operand, arranged.as());
  else
    copy_elements(output.operand, found.as(), home.operand, arranged.as());
  if (changes_base)
    for (float& lse : arranged.as<float>()) lse = static_cast<float>(lse * std::numbers::ln2);
  stage_.home->upload(home.address, arranged.as());
}

Candidate with_traits(Candidate candidate, const Traits& traits, const Declarations& added, const Fit& fit,
                      const Problem& problem, Device& device) {
  candidate.declares = combined(traits.declares, added);
  candidate.is_lenient = traits.is_lenient;
  candidate.tuning = fit.tuning;
  std::ranges::move(length_tables(problem), std::back_inserter(candidate.workspaces));
  const Stage stage{problem, fit.operands, traits.lse, &device, &device, gaps_for(candidate.declares)};
  candidate.bind = [stage, bind = std::move(candidate.bind)](const Bindings& buffers) {
    const auto staging = std::make_shared<Staging>(stage, buffers);
    Call call = bind(staging->bindings());
    call.poison = [staging] { staging->poison(); };
    call.collect = [staging] { return staging->collect(); };
    return call;
  };
  return candidate;
}

}  // namespace fmha
