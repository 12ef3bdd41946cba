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
        last_ = {flag, before, flag};
        last_.joined.join(before);
        ++joins_;
      }
      flag = last_.joined;
    }
  }

  void read(uint64_t address, uint32_t bytes, ClusterCounts& learnt) const {
    for (uint64_t word = address / kWordBytes; word * kWordBytes < address + bytes; ++word)
      if (const auto found = words_.find(word); found != words_.end()) learnt.join(found->second);
  }

  /// About how much of the host's memory it takes.
  size_t bytes() const { return words_.size() * kEntryBytes + std::min(joins_, words_.size()) * kTrieBytes; }

  ClusterId first_cluster = 0;  ///< of the launch that runs

 private:
  static constexpr uint64_t kWordBytes = 4;
  static constexpr size_t kEntryBytes = 64;
  static constexpr size_t kTrieBytes = 2048;

  struct Join {
    ClusterCounts old;
    ClusterCounts added;
    ClusterCounts joined;
  };

  std::unordered_map<uint64_t, ClusterCounts> words_;
  Join last_;
  size_t joins_ = 0;
};

}  // namespace fmha::sim
