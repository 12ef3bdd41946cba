#pragma once

#include <cuda.h>

#include <type_traits>
#include <utility>

#include "core/error.hpp"

namespace fmha::driver {

/// A call that NVIDIA's driver would fail with this code.
class DriverError : public Error {
 public:
  template <class... Args>
  DriverError(CUresult error, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), code(error) {}

  CUresult code;
};

/// What a pointer argument points to.
template <class T>
T& required(T* pointer) {
  if (pointer == nullptr) throw DriverError(CUDA_ERROR_INVALID_VALUE, "an argument is a null pointer");
  return *pointer;
}

/// Stores a call's answer.
template <class T, class Value>
void give(T* to, const Value& value) {
  required(to) = static_cast<T>(value);
}

/// The same for an answer that the caller need not ask for.
template <class T, class Value>
void offer(T* to, const Value& value) {
  if (to != nullptr) give(to, value);
}

}  // namespace fmha::driver
