#pragma once

#include <fmt/core.h>

#include <string>
#include <utility>
#include <variant>

namespace fmha {

/// Why a candidate cannot run a problem. This is an answer, not a failure.
struct Unsupported {
  std::string reason;
};

template <class... Args>
Unsupported unsupported(fmt::format_string<Args...> format, Args&&... args) {
  return {fmt::format(format, std::forward<Args>(args)...)};
}

template <class T>
class [[nodiscard]] OrUnsupported {
 public:
  OrUnsupported(T value) : state_(std::move(value)) {}
  OrUnsupported(Unsupported why) : state_(std::move(why)) {}

  explicit operator bool() const { return std::holds_alternative<T>(state_); }
  T& operator*() { return std::get<T>(state_); }
  const T& operator*() const { return std::get<T>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const Unsupported& why() const { return std::get<Unsupported>(state_); }

 private:
  std::variant<T, Unsupported> state_;
};

}  // namespace fmha
