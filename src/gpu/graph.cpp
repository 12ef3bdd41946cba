#include "gpu/graph.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "gpu/driver.hpp"

namespace fmha {
namespace {

/// A graph as it is captured, with the call that added each node.
class Capture {
 public:
  Capture(CUstream stream, int64_t calls, const std::function<void(int64_t)>& enqueue_call) {
    CUgraph graph = nullptr;
    check_cuda(api_.cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED), "capture a graph");
    try {
      for (int64_t call = 0; call < calls; ++call) {
        enqueue_call(call);
        note_new_nodes(stream, call);
      }
    } catch (...) {
      if (api_.cuStreamEndCapture(stream, &graph) == CUDA_SUCCESS) api_.cuGraphDestroy(graph);
      throw;
    }
    const CUresult ended = api_.cuStreamEndCapture(stream, &graph);
    if (ended == CUDA_ERROR_STREAM_CAPTURE_UNJOINED)
      throw Error("a call leaves work on another stream: make the stream that it was given wait for that work");
    check_cuda(ended, "capture a graph");
    graph_ = {graph, api_.cuGraphDestroy};
    separate_calls();
  }

  CUgraph graph() const { return graph_.get(); }

 private:
  void note_new_nodes(CUstream stream, int64_t call) {
    CUstreamCaptureStatus status{};
    CUgraph graph = nullptr;
    check_cuda(api_.cuStreamGetCaptureInfo_v3(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr),
               "capture a graph");
    if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
      throw Error("a call broke the capture of its CUDA graph, where it must not wait for the GPU; try --no-timing");
    size_t count = 0;
    check_cuda(api_.cuGraphGetNodes(graph, nullptr, &count), "read a graph");
    std::vector<CUgraphNode> nodes(count);
    if (count > 0) check_cuda(api_.cuGraphGetNodes(graph, nodes.data(), &count), "read a graph");
    for (CUgraphNode node : nodes)
      if (index_of_.try_emplace(node, call_of_.size()).second) call_of_.push_back(call);
  }

  /// A programmatic dependent launch may overlap the kernel before it, which is fair only inside one call.
  void separate_calls() {
    size_t count = 0;
    check_cuda(api_.cuGraphGetEdges_v2(graph(), nullptr, nullptr, nullptr, &count), "read a graph");
    std::vector<CUgraphNode> from(count), to(count);
    std::vector<CUgraphEdgeData> data(count);
    if (count > 0)
      check_cuda(api_.cuGraphGetEdges_v2(graph(), from.data(), to.data(), data.data(), &count), "read a graph");
    std::vector<GraphEdge> edges;
    for (size_t i = 0; i < count; ++i) {
      const GraphEdge edge = edges.emplace_back(GraphEdge{index_of_.at(from[i]), index_of_.at(to[i])});
      const bool waits_for_the_end = data[i].type == CU_GRAPH_DEPENDENCY_TYPE_DEFAULT && data[i].from_port == 0;
      if (waits_for_the_end || call_of_[edge.from] == call_of_[edge.to]) continue;
      if (api_.cuGraphRemoveDependencies_v2(graph(), &from[i], &to[i], &data[i], 1) != CUDA_SUCCESS)
        throw Error(
            "its first launch may overlap the call before, and the driver cannot separate them in a graph that "
            "allocates memory: allocate before the call, or launch without programmatic serialization");
      check_cuda(api_.cuGraphAddDependencies_v2(graph(), &from[i], &to[i], nullptr, 1), "separate two calls");
    }
    if (!runs_calls_in_turn(call_of_, edges))
      throw Error("its calls overlap in the captured graph: all the work of a call must follow that of the one before");
  }

  const Driver& api_ = driver();
  std::shared_ptr<CUgraph_st> graph_;
  std::unordered_map<CUgraphNode, size_t> index_of_;
  std::vector<int64_t> call_of_;
};

}  // namespace

bool runs_calls_in_turn(std::span<const int64_t> call_of, std::span<const GraphEdge> edges) {
  std::vector<bool> is_first(call_of.size(), true), is_last(call_of.size(), true);
  std::set<std::pair<size_t, size_t>> crossings;
  for (const auto& [from, to] : edges) {
    if (call_of[from] == call_of[to])
      is_last[from] = is_first[to] = false;
    else
      crossings.emplace(from, to);
  }
  std::map<int64_t, std::vector<size_t>> nodes_of;
  for (size_t node = 0; node < call_of.size(); ++node) nodes_of[call_of[node]].push_back(node);
  std::span<const size_t> before;
  for (const auto& [call, nodes] : nodes_of) {
    for (const size_t from : before)
      for (const size_t to : nodes)
        if (is_last[from] && is_first[to] && !crossings.contains({from, to})) return false;
    before = nodes;
  }
  return true;
}

Graph::Graph(Gpu& gpu, int64_t calls, const std::function<void(int64_t)>& enqueue_call) : stream_(gpu.stream()) {
  CUgraphExec executable = nullptr;
  check_cuda(driver().cuGraphInstantiateWithFlags(&executable, Capture(stream_, calls, enqueue_call).graph(), 0),
             "instantiate a graph");
  executable_ = {executable, driver().cuGraphExecDestroy};
  check_cuda(driver().cuGraphUpload(executable, stream_), "upload a graph");
}

void Graph::replay() const { check_cuda(driver().cuGraphLaunch(executable_.get(), stream_), "replay a graph"); }

}  // namespace fmha
