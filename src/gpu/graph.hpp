#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "gpu/gpu.hpp"

struct CUgraphExec_st;

namespace fmha {

/// Calls that are captured once, and replayed with no host time between their launches. Each ends before the next
/// begins.
class Graph {
 public:
  /// Throws Error if a call's work does not wait for that of the call before it.
  Graph(Gpu& gpu, int64_t calls, const std::function<void(int64_t)>& enqueue_call);
  void replay() const;

 private:
  CUstream_st* stream_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

/// The node `to` waits for the node `from`.
struct GraphEdge {
  size_t from;
  size_t to;
};

/// Whether every node waits for all the nodes of earlier calls. `call_of` has each node's call.
bool runs_calls_in_turn(std::span<const int64_t> call_of, std::span<const GraphEdge> edges);

}  // namespace fmha
