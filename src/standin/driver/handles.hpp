#pragma once

#include <map>
#include <memory>
#include <string_view>

#include "standin/driver/error.hpp"

namespace fmha::driver {

/// The objects of one kind that a program holds. A handle is the object's address, and a stale one is refused.
template <class T>
class Handles {
 public:
  explicit Handles(std::string_view kind) : kind_(kind) {}

  template <class Handle>
  void add(Handle* handle, std::shared_ptr<T> object) {
    give(handle, reinterpret_cast<Handle>(object.get()));
    objects_[object.get()] = std::move(object);
  }

  const std::shared_ptr<T>& at(const void* handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end())
      throw DriverError(CUDA_ERROR_INVALID_HANDLE, "{} is no {}, or it was destroyed", handle, kind_);
    return found->second;
  }

  void remove(const void* handle) { objects_.erase(at(handle).get()); }
  auto begin() const { return objects_.begin(); }
  auto end() const { return objects_.end(); }

 private:
  std::string_view kind_;
  std::map<const void*, std::shared_ptr<T>> objects_;
};

}  // namespace fmha::driver
