// Graphs, captured or built node by node.
#include <algorithm>
#include <span>

#include "standin/driver/card.hpp"
#include "standin/driver/launch.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

CUgraphNode handle_of(const std::shared_ptr<Task>& node) { return reinterpret_cast<CUgraphNode>(node.get()); }

CUresult add_node(CUgraphNode* node, CUgraph handle, std::span<const CUgraphNode> dependencies,
                  const std::function<Task(Card&)>& make) {
  return call([&](Card& card) {
    Graph& graph = *card.graphs.at(handle);
    for (const CUgraphNode dependency : dependencies)
      if (std::ranges::count(graph.nodes, dependency, handle_of) == 0)
        throw DriverError(CUDA_ERROR_INVALID_VALUE, "a node can depend only on nodes of its own graph");
    give(node, handle_of(graph.nodes.emplace_back(std::make_shared<Task>(make(card)))));
  });
}

Task task_of(const Graph& graph) {
  return [graph] {
    for (const std::shared_ptr<Task>& node : graph.nodes)
      if (const CUresult result = (*node)(); result != CUDA_SUCCESS) return result;
    return CUDA_SUCCESS;
  };
}

}  // namespace

extern "C" {

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  return call([&](Card& card) { card.streams.begin_capture(stream); });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  offer(graph, nullptr);
  return call([&](Card& card) { card.graphs.add(graph, card.streams.end_capture(stream)); });
}

/// Work runs in the order of its capture, so nothing has dependencies to tell of.
CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, const CUgraphEdgeData** edges, size_t* count) {
  return call([&](Card& card) {
    const std::shared_ptr<Graph>& capture = card.streams.at(stream).capture;
    give(status, !capture                  ? CU_STREAM_CAPTURE_STATUS_NONE
                 : capture->is_invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE);
    if (!capture) return;
    offer(id, capture->id);
    if (graph != nullptr) card.graphs.add(graph, capture);
    offer(dependencies, nullptr);
    offer(edges, nullptr);
    offer(count, 0);
  });
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                   const CUgraphNode** dependencies, size_t* count) {
  return cuStreamGetCaptureInfo_v3(stream, status, id, graph, dependencies, nullptr, count);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
  return call_always([&](Card&) { std::swap(required(mode), current); });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return call([&](Card& card) { card.graphs.add(graph, std::make_shared<Graph>()); });
}

CUresult cuGraphDestroy(CUgraph graph) {
  return call([&](Card& card) { card.graphs.remove(graph); });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                              const CUDA_KERNEL_NODE_PARAMS* parameters) {
  return add_node(node, graph, {dependencies, count}, [&](Card& card) {
    const CUDA_KERNEL_NODE_PARAMS& given = required(parameters);
    const CUlaunchConfig config{given.gridDimX,  given.gridDimY,  given.gridDimZ,      given.blockDimX,
                                given.blockDimY, given.blockDimZ, given.sharedMemBytes};
    const void* kernel = given.func != nullptr ? static_cast<const void*>(given.func) : given.kern;
    return launch_task(card, kernel, config, given.kernelParams, given.extra);
  });
}

CUresult cuGraphAddHostNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                            const CUDA_HOST_NODE_PARAMS* parameters) {
  return add_node(node, graph, {dependencies, count}, [&](Card&) {
    return [host = required(parameters)] { return cuLaunchHostFunc(nullptr, host.fn, host.userData); };
  });
}

CUresult cuGraphAddEmptyNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count) {
  return add_node(node, graph, {dependencies, count}, [](Card&) { return task_of({}); });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, size_t count,
                                  CUgraph child) {
  return add_node(node, graph, {dependencies, count}, [&](Card& card) { return task_of(*card.graphs.at(child)); });
}

CUresult cuGraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  return call([&](Card& card) {
    const Graph& graph = *card.graphs.at(handle);
    for (size_t i = 0; nodes != nullptr && i < required(count); ++i)
      nodes[i] = i < graph.nodes.size() ? handle_of(graph.nodes[i]) : nullptr;
    give(count, nodes != nullptr ? std::min(*count, graph.nodes.size()) : graph.nodes.size());
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long) {
  return call(
      [&](Card& card) { card.executable_graphs.add(executable, std::make_shared<Graph>(*card.graphs.at(graph))); });
}

CUresult cuGraphUpload(CUgraphExec executable, CUstream) {
  return call([&](Card& card) { card.executable_graphs.at(executable); });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  // The graph's buffers may be released when this copy of it ends, which must be under the lock.
  std::shared_ptr<Graph> graph;
  const CUresult result = submit(stream, [&](Card& card) {
    graph = card.executable_graphs.at(executable);
    return task_of(*graph);
  });
  call_always([&](Card&) { graph.reset(); });
  return result;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return call([&](Card& card) { card.executable_graphs.remove(executable); });
}

}  // extern "C"
