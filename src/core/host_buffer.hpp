#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <span>

namespace fmha {

/// Aligned memory that starts uninitialised, so that the threads which fill it also take its page faults.
class HostBuffer {
 public:
  HostBuffer() = default;
  /// Throws EnvironmentError if memory runs out.
  explicit HostBuffer(int64_t bytes);

  template <class T = std::byte>
  std::span<T> as() {
    return {static_cast<T*>(memory_.get()), bytes_ / sizeof(T)};
  }
  template <class T = std::byte>
  std::span<const T> as() const {
    return {static_cast<const T*>(memory_.get()), bytes_ / sizeof(T)};
  }

 private:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };

  std::unique_ptr<void, Free> memory_;
  size_t bytes_ = 0;
};

}  // namespace fmha
