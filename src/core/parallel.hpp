#pragma once

#include <cstdint>
#include <functional>

namespace fmha {

/// The cores that this process may run on.
int usable_cores();

/// Calls `body(i)` for each i in [0, count) on all usable cores, and rethrows the first exception.
/// No thread outlives the call, so a process may fork afterwards.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body, int threads = usable_cores());

/// The same, calling `body(begin, end)` for each run of `chunk` indices.
void parallel_chunks(int64_t count, int64_t chunk, const std::function<void(int64_t, int64_t)>& body);

}  // namespace fmha
