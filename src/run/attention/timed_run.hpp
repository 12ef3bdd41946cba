#pragma once

#include <map>
#include <memory>
#include <optional>
#include <random>
#include <set>
#include <vector>

#include "gpu/timer.hpp"
#include "run/attention/bench.hpp"
#include "run/attention/rotation.hpp"

namespace fmha {

/// What the timed runs of one problem share.
struct TimingBench {
  TimingBench(Bench& group_bench, Gpu& timing_gpu, int64_t set_count);

  Bench& bench;
  Gpu& gpu;
  InputSets sets;
  std::string renewed;  ///< the name of the input that each call gets anew
  DeviceBuffer noise;   ///< N(0,1) values of its type
  DeviceBuffer poison;
  /// A kernel must not be able to foresee its inputs, or which of its calls are judged.
  std::mt19937_64 secret{std::random_device()()};

  /// Of that input and the outputs.
  int64_t slot_bytes() const;
};

/// A case's calls in a graph. Before each sample, every slot gets poisoned outputs and a new Q. After it, the card
/// digests them all, and the host judges one.
class TimedRun final : public TimedCalls {
 public:
  enum class Slots : uint8_t {
    kPerSet,          ///< calls on one input set share a slot, so each may live off the one before
    kPerCall,         ///< every call must leave its own answer
    kPerCallIfCheap,  ///< the same, unless the kernel is slow or greedy to set up: then kPerSet
    kPerCallSaved,    ///< the same, for a kernel that returns one buffer each time: that is copied after each call
  };

  TimedRun(TimingBench& timing, CaseRun& run, Slots slots, int64_t budget_bytes);

  CaseRun& run() const { return run_; }
  /// Whether a call's outputs were overwritten by a later call's, so that it might have skipped its work unseen.
  bool has_hidden_calls() const { return hides_calls_; }
  /// Whether that is because the kernel returns one buffer for several slots.
  bool shares_outputs() const { return live_.size() < slots_.size(); }

  int64_t reserve(int64_t calls) override;
  void enqueue(int64_t call) override;
  void before_sample() override;
  void at_stop() override;
  void after_sample() override;
  void after_samples(const std::function<void()>& replay) override;

 private:
  using Digests = std::vector<RegionDigest>;  ///< of one slot's outputs

  /// A copy of an output that the next call overwrites. It has no guard zones, whose filling would be captured.
  struct Saved {
    Region original;
    DeviceAddress copy;
    std::shared_ptr<void> owner;
  };

  struct Slot {
    Bindings buffers;
    Call call;
    std::map<std::string, Saved> saved;
    Digests digests;
    bool is_collected = false;  ///< since the last sample; that may rearrange an output where it lies
  };

  Region region_of(const Slot& slot, const std::map<std::string, Region>& elsewhere, const std::string& name) const;
  void make_tables();
  std::vector<Digests> output_digests();
  bool is_suspect(const Slot& slot, const std::multiset<Digests>& answers) const;
  void download(Slot& slot, bool is_quick);
  bool passes_quickly(size_t slot);
  size_t any_of(std::span<const size_t> slots) { return slots[timing_.secret() % slots.size()]; }
  void explain_failure(size_t index);
  bool renews() const { return bench_.options.timed_data == TimedData::kGauss; }

  TimingBench& timing_;
  Bench& bench_;
  CaseRun& run_;
  Slots kind_;
  int64_t budget_bytes_;
  std::optional<Copies> outputs_;
  std::optional<Copies> inputs_;
  std::vector<Slot> slots_;
  size_t last_slot_ = 0;
  bool hides_calls_ = false;
  std::vector<size_t> live_;  ///< the slots whose outputs no later call overwrites
  std::unique_ptr<RegionTable> input_table_;
  std::unique_ptr<RegionTable> output_table_;
  Digests given_inputs_;
  std::set<Digests> earlier_answers_;
  std::set<std::vector<uint32_t>> right_poison_;  ///< how much of it right answers leave: a ragged batch's padding
};

}  // namespace fmha
