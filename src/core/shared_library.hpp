#pragma once

#include <optional>
#include <string>
#include <vector>

namespace fmha {

/// A library loaded at run time. It is never unloaded: NVIDIA's libraries keep threads and exit handlers.
class SharedLibrary {
 public:
  /// The first of `names` that loads: by the loader's own search, then in each of `folders`.
  static std::optional<SharedLibrary> open(const std::vector<std::string>& names,
                                           const std::vector<std::string>& folders = {});

  /// Throws EnvironmentError if the library lacks the symbol.
  template <class Function>
  Function* function(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  void* handle() const { return handle_; }
  /// Where the loader found it.
  std::string path() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}
  void* address_of(const char* symbol) const;

  void* handle_;
};

}  // namespace fmha
