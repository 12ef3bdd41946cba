#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "standin/driver/handles.hpp"

namespace fmha::driver {

class Card;

/// One piece of a stream's work. It runs without the card's lock, since the program's own code may be in it.
using Task = std::function<CUresult()>;

/// Its nodes run in the order in which they were added, in which each comes after all that it depends on.
struct Graph {
  uint64_t id = 0;
  std::vector<std::shared_ptr<Task>> nodes;
  std::vector<std::shared_ptr<void>> buffers;  ///< those allocated during its capture, which it keeps
  bool is_invalidated = false;
};

struct Stream {
  uint64_t id = 0;
  unsigned flags = 0;
  int priority = 0;
  std::shared_ptr<Graph> capture;
  bool began_capture = false;  ///< or else it joined by waiting for an event
};

struct Event {
  unsigned flags = 0;
  bool is_recorded = false;
  std::weak_ptr<Graph> capture;
};

class Streams {
 public:
  void create(CUstream* handle, unsigned flags, int priority);
  void destroy(CUstream handle) { streams_.remove(handle); }
  /// The default stream for its three handles.
  Stream& at(CUstream handle);

  void begin_capture(CUstream handle);
  std::shared_ptr<Graph> end_capture(CUstream handle);
  /// The graph of each stream that is capturing.
  std::vector<Graph*> captures() const;
  /// Before a wait for a stream's work, which captured work does not allow. Throws DriverError.
  static void require_running(const Stream& stream);

 private:
  Handles<Stream> streams_{"stream"};
  Stream default_;
  Stream per_thread_;
  uint64_t last_id_ = 0;
};

/// Work that needs the card.
Task on_card(std::function<void(Card&)> body);

/// Runs the work that `make` returns, or adds it to the graph that the stream is capturing.
CUresult submit(CUstream stream, const std::function<Task(Card&)>& make);

}  // namespace fmha::driver
