#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace fmha {

/// A failure with a message for the user: it names the cause and, where there is one, the fix.
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

/// A flag, a config or a file is wrong (exit 2).
class InputError : public Error {
 public:
  using Error::Error;
};

/// The machine lacks something that was asked for (exit 3).
class EnvironmentError : public Error {
 public:
  using Error::Error;
};

}  // namespace fmha
