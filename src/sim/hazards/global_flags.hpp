#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "sim/hazards/cluster_counts.hpp"

namespace fmha::sim {

/// What strong writes to global memory pass on to the strong reads of the same word. Only the cluster that has the
/// turn may use its words.
class GlobalFlags {
 public:
  void write(uint64_t address, uint32_t bytes, const ClusterCounts& before) {
    for (uint64_t word = address / kWordBytes; word * kWordBytes < address + bytes; ++word) {
      ClusterCounts& flag = words_[word];
      // Neighbours mostly have one history, and then share one trie.
      if (flag != last_.old || before != last_.added) {
        if (before == last_.added && flag != ClusterCounts()) ++scattered_work_;
        last_ = {flag, before, flag};
        last_.joined.join(before);
        ++joins_;
      }
      flag = last_.joined;
    }
  }

  /// Adds to what the earlier lanes of the instruction have `learnt`.
  void read(uint64_t address, uint32_t bytes, ClusterCounts& learnt) {
    const ClusterCounts before = learnt;
    for (uint64_t word = address / kWordBytes; word * kWordBytes < address + bytes; ++word)
      if (const auto found = words_.find(word); found != words_.end()) learnt.join(found->second);
    if (before != ClusterCounts() && learnt != before) scattered_work_ += kWorkOfRead;
  }

  /// Where lanes hit many different counters, as in a sort or a histogram, each takes a join of its own, and a read
  /// soon costs as much as there are clusters. The checks of global memory then stop.
  bool is_overwhelmed() const { return scattered_work_ > kMaxScatteredWork; }

  /// About how much of the host's memory it takes.
  size_t bytes() const { return words_.size() * kEntryBytes + std::min<size_t>(joins_, words_.size()) * kTrieBytes; }

  ClusterId first_cluster = 0;  ///< of the launch that runs

 private:
  static constexpr uint64_t kWordBytes = 4;
  static constexpr uint32_t kMaxScatteredWork = 1 << 17;
  static constexpr uint32_t kWorkOfRead = 8;
  static constexpr size_t kEntryBytes = 64;
  static constexpr size_t kTrieBytes = 2048;

  struct Join {
    ClusterCounts old;
    ClusterCounts added;
    ClusterCounts joined;
  };

  std::unordered_map<uint64_t, ClusterCounts> words_;
  Join last_;
  uint32_t joins_ = 0;
  uint32_t scattered_work_ = 0;
};

}  // namespace fmha::sim
