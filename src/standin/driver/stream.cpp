#include "standin/driver/stream.hpp"

#include <utility>

#include "standin/driver/card.hpp"

namespace fmha::driver {

void Streams::create(CUstream* handle, unsigned flags, int priority) {
  streams_.add(handle, std::make_shared<Stream>(Stream{++last_id_, flags, priority}));
}

Stream& Streams::at(CUstream handle) {
  if (handle == nullptr || handle == CU_STREAM_LEGACY) return default_;
  return handle == CU_STREAM_PER_THREAD ? per_thread_ : *streams_.at(handle);
}

void Streams::begin_capture(CUstream handle) {
  Stream& stream = at(handle);
  if (&stream == &default_)
    throw DriverError(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the default stream cannot be captured");
  if (stream.capture) throw DriverError(CUDA_ERROR_ILLEGAL_STATE, "the stream is already being captured");
  stream.capture = std::make_shared<Graph>(Graph{++last_id_});
  stream.began_capture = true;
}

std::shared_ptr<Graph> Streams::end_capture(CUstream handle) {
  Stream& origin = at(handle);
  if (!origin.capture) throw DriverError(CUDA_ERROR_ILLEGAL_STATE, "the stream is not being captured");
  if (!std::exchange(origin.began_capture, false))
    throw DriverError(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "a capture must end in the stream where it began");
  std::shared_ptr<Graph> graph = origin.capture;
  for (const auto& [key, stream] : streams_)
    if (stream->capture == graph) stream->capture.reset();
  if (per_thread_.capture == graph) per_thread_.capture.reset();
  if (graph->is_invalidated)
    throw DriverError(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier call has invalidated the capture");
  return graph;
}

std::vector<Graph*> Streams::captures() const {
  std::vector<Graph*> graphs;
  for (const auto& [key, stream] : streams_)
    if (stream->capture) graphs.push_back(stream->capture.get());
  if (per_thread_.capture) graphs.push_back(per_thread_.capture.get());
  return graphs;
}

void Streams::require_running(const Stream& stream) {
  if (!stream.capture) return;
  stream.capture->is_invalidated = true;
  throw DriverError(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "nothing can wait for a stream that is being captured");
}

Task on_card(std::function<void(Card&)> body) {
  return [body = std::move(body)] { return call(body); };
}

CUresult submit(CUstream stream, const std::function<Task(Card&)>& make) {
  Task now;
  const CUresult result = call([&](Card& card) {
    if (const std::shared_ptr<Graph>& capture = card.streams.at(stream).capture)
      capture->nodes.push_back(std::make_shared<Task>(make(card)));
    else
      now = make(card);
  });
  return now ? now() : result;
}

}  // namespace fmha::driver
