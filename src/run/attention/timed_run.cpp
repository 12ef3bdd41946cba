#include "run/attention/timed_run.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/random.hpp"
#include "run/attention/checking.hpp"

namespace fmha {
namespace {

constexpr int64_t kNoiseValues = 1 << 16;

Region whole(const DeviceBuffer& buffer) { return {buffer.address(), buffer.bytes()}; }

std::vector<uint32_t> poison_in(std::span<const RegionDigest> digests) {
  std::vector<uint32_t> counts(digests.size());
  std::ranges::transform(digests, counts.begin(), &RegionDigest::poisoned_words);
  return counts;
}

BufferList only(const BufferSet& buffers, const std::string& name) {
  return {&*std::ranges::find(buffers, name, &DeviceBuffer::name)};
}

void download_dense(Device& device, const TensorSpec& tensor, DeviceAddress address, std::span<std::byte> to) {
  if (tensor.placement != Placement::kStrided) return device.download(to, address);
  HostBuffer strided(tensor.bytes());
  device.download(strided.as(), address);
  copy_elements(tensor, strided.as(), without_gaps(tensor), to);
}

}  // namespace

TimingBench::TimingBench(Bench& group_bench, Gpu& timing_gpu, int64_t set_count)
    : bench(group_bench),
      gpu(timing_gpu),
      sets(gpu, bench.tensors, set_count),
      renewed(operation_of(bench.problem).renewed_input),
      noise(gpu, "N(0,1) values", kNoiseValues * element_bytes(bench.problem.dtype)),
      poison(gpu, "poison", sizeof(uint32_t)) {
  Tensor values(bench.problem.dtype, {1, kNoiseValues});
  fill_normal(values, 1, Random(bench.options.seed).fork('r'));
  noise.upload(values.bytes());
  poison.fill(kPoison);
}

int64_t TimingBench::slot_bytes() const {
  return Copies::stride_of(all_of(bench.tensors.outputs())) + Copies::stride_of(only(bench.tensors.inputs(), renewed));
}

TimedRun::TimedRun(TimingBench& timing, CaseRun& run, Slots slots, int64_t budget_bytes)
    : timing_(timing), bench_(timing.bench), run_(run), kind_(slots), budget_bytes_(budget_bytes) {
  run.workspaces->reset();
}

int64_t TimedRun::reserve(int64_t calls) {
  input_table_.reset();
  output_table_.reset();
  slots_.clear();
  const int64_t room = std::max<int64_t>(budget_bytes_ / timing_.slot_bytes(), 1);
  const int64_t count = std::min(calls, kind_ == Slots::kPerSet ? timing_.sets.count() : room);
  const BufferList input = only(bench_.tensors.inputs(), timing_.renewed);
  outputs_.emplace(bench_.device, all_of(bench_.tensors.outputs()), count);
  outputs_->storage().fill(kPoison);
  inputs_.emplace(bench_.device, input, count);
  // A plug-in may compile or allocate each time that it is bound.
  constexpr std::chrono::seconds kMaxBindingTime{5};
  const auto deadline = std::chrono::steady_clock::now() + kMaxBindingTime;
  const int64_t least_free_bytes = timing_.gpu.free_bytes() - budget_bytes_;
  const int64_t needed =
      std::max<int64_t>(2, kind_ == Slots::kPerSet || kind_ == Slots::kPerCallIfCheap ? timing_.sets.count() : 0);
  for (int64_t i = 0; i < count; ++i) {
    if (i >= needed && (std::chrono::steady_clock::now() > deadline || timing_.gpu.free_bytes() < least_free_bytes)) {
      if (kind_ != Slots::kPerCallIfCheap) break;
      kind_ = Slots::kPerSet;
      slots_.erase(slots_.begin() + timing_.sets.count(), slots_.end());
      break;
    }
    Bindings buffers = run_.workspaces->added_to(timing_.sets.bindings(i % timing_.sets.count()));
    outputs_->bind(i, buffers);
    inputs_->bind(i, buffers);
    bench_.device.copy(buffers.at(timing_.renewed), input[0]->address(), input[0]->bytes());
    slots_.push_back({.buffers = buffers, .call = run_.kernel().bind(buffers)});
  }
  hides_calls_ = kind_ == Slots::kPerSet && calls > std::ssize(slots_);
  return kind_ == Slots::kPerSet ? calls : std::ssize(slots_);
}

void TimedRun::enqueue(int64_t call) {
  Slot& slot = slots_[last_slot_ = call % slots_.size()];
  slot.call();
  if (kind_ != Slots::kPerCallSaved) return;
  Device& device = bench_.device;
  for (const auto& [name, region] : slot.call.elsewhere()) {
    if (std::ranges::count(bench_.tensors.outputs(), name, &DeviceBuffer::name) == 0) continue;
    const DeviceAddress copy = device.allocate(region.bytes, name);
    slot.saved[name] = {region, copy, {nullptr, [&device, copy](void*) { device.release(copy); }}};
    device.copy(copy, region.address, region.bytes);
  }
}

Region TimedRun::region_of(const Slot& slot, const std::map<std::string, Region>& elsewhere,
                           const std::string& name) const {
  if (slot.saved.contains(name)) return {slot.saved.at(name).copy, slot.saved.at(name).original.bytes};
  if (elsewhere.contains(name)) return elsewhere.at(name);
  const BufferSet& buffers = std::ranges::count(bench_.tensors.inputs(), name, &DeviceBuffer::name) > 0
                                 ? bench_.tensors.inputs()
                                 : bench_.tensors.outputs();
  return {slot.buffers.at(name), only(buffers, name)[0]->bytes()};
}

void TimedRun::make_tables() {
  std::vector<Region> inputs, outputs;
  for (const Slot& slot : slots_) {
    const std::map<std::string, Region> elsewhere = slot.call.elsewhere();
    inputs.push_back(region_of(slot, elsewhere, timing_.renewed));
    for (const DeviceBuffer& output : bench_.tensors.outputs())
      outputs.push_back(region_of(slot, elsewhere, output.name()));
  }
  input_table_ = timing_.gpu.table_of(inputs);
  output_table_ = timing_.gpu.table_of(outputs);
  const size_t each = outputs.size() / slots_.size();
  std::set<Region> written_later;
  live_.clear();
  for (size_t age = 0; age < slots_.size(); ++age) {
    const size_t slot = (last_slot_ + slots_.size() - age) % slots_.size(), before = written_later.size();
    for (const Region& region : std::span(outputs).subspan(slot * each, each)) written_later.insert(region);
    if (written_later.size() == before + each) live_.push_back(slot);
  }
  hides_calls_ |= shares_outputs();
}

std::vector<TimedRun::Digests> TimedRun::output_digests() {
  const Digests all = output_table_->digests();
  const auto each = static_cast<int64_t>(all.size() / slots_.size());
  std::vector<Digests> of_slots;
  for (auto first = all.begin(); first != all.end(); first += each) of_slots.emplace_back(first, first + each);
  return of_slots;
}

void TimedRun::before_sample() {
  if (bench_.options.screening || !run_.passing()) return;
  if (!output_table_) {
    make_tables();
    output_table_->enqueue_digests();  // of the warm-up
    for (Digests& digests : output_digests()) earlier_answers_.insert(std::move(digests));
  }
  output_table_->fill_from(whole(timing_.poison), 0);
  if (renews()) input_table_->fill_from(whole(timing_.noise), timing_.secret());
  input_table_->enqueue_digests();
  given_inputs_ = input_table_->digests();
}

void TimedRun::at_stop() {
  if (output_table_ && run_.passing()) output_table_->enqueue_digests();
}

/// A digest only chooses the call to judge. The reference decides, so a right kernel cannot fail by it.
bool TimedRun::is_suspect(const Slot& slot, const std::multiset<Digests>& answers) const {
  const bool is_repeated = earlier_answers_.contains(slot.digests) || answers.count(slot.digests) > 1;
  return !right_poison_.contains(poison_in(slot.digests)) || (renews() && is_repeated);
}

void TimedRun::after_sample() {
  if (!output_table_ || !run_.passing()) return;
  std::vector<Digests> at_stop = output_digests();
  std::multiset<Digests> answers;
  for (const size_t i : live_) {
    answers.insert(slots_[i].digests = at_stop[i]);
    slots_[i].is_collected = false;
  }
  // A right call can make itself suspect to draw the judge, so the first is drawn from all.
  constexpr int kMaxSuspects = 4;
  size_t chosen = any_of(live_);
  bool is_right = passes_quickly(chosen);
  std::vector<size_t> suspects = live_;
  for (int i = 0; i < kMaxSuspects && is_right; ++i) {
    std::erase_if(suspects, [&](size_t slot) { return slot == chosen || !is_suspect(slots_[slot], answers); });
    if (!suspects.empty()) is_right = passes_quickly(chosen = any_of(suspects));
  }

  input_table_->enqueue_digests();
  output_table_->enqueue_digests();
  const bool inputs_stand = input_table_->digests() == given_inputs_;
  std::vector<Digests> later = output_digests();
  for (const size_t i : live_)
    if (slots_[i].is_collected && poison_in(later[i]) == poison_in(at_stop[i])) later[i] = at_stop[i];
  if (later != at_stop)
    run_.record({{.kind = "late-write",
                  .message = "its outputs changed after its timed calls had ended: work on another stream must be "
                             "waited for on the stream that the call was given"}});
  else if (!inputs_stand)
    run_.record({{.kind = "input-modified", .message = fmt::format("a timed call changed '{}'", timing_.renewed)}});
  else if (!is_right)
    explain_failure(chosen);
  earlier_answers_.merge(answers);
}

bool TimedRun::passes_quickly(size_t slot) {
  download(slots_[slot], true);
  right_poison_.insert(poison_in(slots_[slot].digests));
  return bench_.checker->passes(run_.allowances());
}

void TimedRun::download(Slot& slot, bool is_quick) {
  if (!std::exchange(slot.is_collected, true)) {
    for (const auto& [name, saved] : slot.saved)
      bench_.device.copy(saved.original.address, saved.copy, saved.original.bytes);
    if (renews()) slot.call.collect_input(timing_.renewed);
    run_.collect(slot.call);
  }
  if (renews())
    download_dense(bench_.device, operation_of(bench_.problem).tensor(timing_.renewed).spec(bench_.problem),
                   slot.buffers.at(timing_.renewed), bench_.checker->renew_input(is_quick, timing_.secret()));
  bench_.download_outputs(slot.buffers);
}

void TimedRun::explain_failure(size_t index) {
  const Digests& digests = slots_[index].digests;
  const auto has_the_same = [&](size_t other) { return other != index && slots_[other].digests == digests; };
  const int64_t words =
      region_of(slots_[index], slots_[index].call.elsewhere(), bench_.tensors.outputs().begin()->name()).bytes / 4;
  const std::string call = fmt::format("call {} of the {} in a timed graph", index + 1, slots_.size());
  if (digests.front().poisoned_words >= words)
    run_.record({{.kind = "skipped-work", .message = call + " wrote no output"}});
  else if (renews() && (earlier_answers_.contains(digests) || std::ranges::any_of(live_, has_the_same)))
    run_.record({{.kind = "kept-answer",
                  .message = fmt::format("{} gave another call's answer, though its '{}' was new. If the kernel copies "
                                         "that input when it is set up, time it with --time-on fixed",
                                         call, timing_.renewed)}});
  judge_outputs(bench_, run_);
}

/// All sets hold the same K, so a kernel could read one that is still in the L2. Here only the judged call's is intact.
void TimedRun::after_samples(const std::function<void()>& replay) {
  if (!output_table_ || !run_.passing()) return;
  std::vector<size_t> candidates = live_;
  std::erase_if(candidates, [&](size_t i) { return i % timing_.sets.count() == 0; });
  Slot& judged = slots_[any_of(candidates.empty() ? live_ : candidates)];
  const Region intact = region_of(judged, judged.call.elsewhere(), "k");
  std::set<Region> others;
  for (const Slot& slot : slots_) others.insert(region_of(slot, slot.call.elsewhere(), "k"));
  others.erase(intact);

  for (const Region& other : others) bench_.device.fill(other.address, {}, other.bytes);
  before_sample();
  replay();
  for (const Region& other : others) bench_.device.copy(other.address, intact.address, other.bytes);
  judged.is_collected = false;
  download(judged, false);
  std::vector<Finding> findings;
  if (!others.empty() && !bench_.checker->passes(run_.allowances()))
    findings.push_back({.kind = "kept-answer",
                        .message = "a timed call reads the K of an earlier call, and not the one that it was given"});
  if (auto finding = outputs_->storage().inspect_guards()) findings.push_back(std::move(*finding));
  run_.workspaces->inspect(findings);
  run_.record(std::move(findings));
  // An audit comes after the time, and would only repeat that comparison in the report.
  if (!run_.result.timing || !bench_.checker->passes(run_.allowances())) judge_outputs(bench_, run_);
}

}  // namespace fmha
