// Streams and events.
#include <algorithm>
#include <limits>

#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

#undef cuEventElapsedTime

namespace {

CUresult wait_for_stream(CUstream stream) {
  return call([&](Card& card) {
    Streams::require_running(card.streams.at(stream));
    card.device().synchronize();
  });
}

CUresult wait_for_event(CUevent event) {
  return call([&](Card& card) {
    card.events.at(event);
    card.device().synchronize();
  });
}

}  // namespace

extern "C" {

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return call([&](Card& card) { card.streams.create(stream, flags, priority); });
}
CUresult cuStreamCreate(CUstream* stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }
CUresult cuStreamDestroy(CUstream stream) {
  return call([&](Card& card) { card.streams.destroy(stream); });
}
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return call([&](Card& card) { give(flags, card.streams.at(stream).flags); });
}
CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return call([&](Card& card) { give(priority, card.streams.at(stream).priority); });
}
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return call([&](Card& card) { give(id, card.streams.at(stream).id); });
}
CUresult cuStreamGetDevice(CUstream, CUdevice* device) { return cuDeviceGet(device, 0); }
CUresult cuStreamGetCtx(CUstream, CUcontext* context) { return cuCtxGetCurrent(context); }
CUresult cuStreamSynchronize(CUstream stream) { return wait_for_stream(stream); }
CUresult cuStreamQuery(CUstream stream) { return wait_for_stream(stream); }

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned) {
  return call([&](Card& card) {
    Stream& stream = card.streams.at(handle);
    const std::shared_ptr<Graph> capture = card.events.at(event)->capture.lock();
    if (!capture || std::ranges::count(card.streams.captures(), capture.get()) == 0) return;
    if (stream.capture && stream.capture != capture)
      throw DriverError(CUDA_ERROR_STREAM_CAPTURE_MERGE, "a stream cannot wait for an event of another capture");
    if (&stream == &card.streams.at(nullptr))
      throw DriverError(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the default stream cannot wait for a captured event");
    stream.capture = capture;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return submit(stream, [&](Card&) {
    required(function);
    return [=] {
      const CUresult status = wait_for_stream(nullptr);
      if (status == CUDA_SUCCESS) function(data);
      return status;
    };
  });
}

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned) {
  const CUresult status = wait_for_stream(stream);
  if (status == CUDA_SUCCESS) callback(stream, status, data);
  return status;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return call([&](Card& card) { card.events.add(event, std::make_shared<Event>(Event{flags})); });
}
CUresult cuEventDestroy(CUevent event) {
  return call([&](Card& card) { card.events.remove(event); });
}
CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned) {
  return call([&](Card& card) {
    Event& event = *card.events.at(handle);
    event.capture = card.streams.at(stream).capture;
    event.is_recorded = true;
  });
}
CUresult cuEventRecord(CUevent event, CUstream stream) { return cuEventRecordWithFlags(event, stream, 0); }
CUresult cuEventSynchronize(CUevent event) { return wait_for_event(event); }
CUresult cuEventQuery(CUevent event) { return wait_for_event(event); }

/// The simulator has no time to give, and a program must not print a made-up one as a GPU's.
CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return call([&](Card& card) {
    for (const CUevent handle : {start, end})
      if (const Event& event = *card.events.at(handle);
          !event.is_recorded || (event.flags & CU_EVENT_DISABLE_TIMING) != 0)
        throw DriverError(CUDA_ERROR_INVALID_HANDLE, "both events must have been recorded, with timing enabled");
    give(milliseconds, std::numeric_limits<float>::quiet_NaN());
  });
}
CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start, CUevent end) {
  return cuEventElapsedTime(milliseconds, start, end);
}

}  // extern "C"
