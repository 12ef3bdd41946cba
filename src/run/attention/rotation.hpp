#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "run/attention/device_tensors.hpp"

namespace fmha {

using BufferList = std::vector<const DeviceBuffer*>;

BufferList all_of(const BufferSet& buffers);

/// Room for several copies of some buffers, in one allocation.
class Copies {
 public:
  Copies(Device& device, BufferList originals, int64_t count);

  /// The bytes of one copy of them all.
  static int64_t stride_of(const BufferList& originals);

  /// Points the originals' names at one copy.
  void bind(int64_t copy, Bindings& bindings) const;
  DeviceBuffer& storage() { return storage_; }

 private:
  BufferList originals_;
  DeviceBuffer storage_;
};

/// The input sets that timed calls rotate over, so that none finds its data in the L2. All hold the same values.
class InputSets {
 public:
  /// Set 0 is `tensors` itself; the others copy what it holds now.
  InputSets(Device& device, const DeviceTensors& tensors, int64_t count);

  int64_t count() const { return count_; }
  Bindings bindings(int64_t set) const;

 private:
  const DeviceTensors& tensors_;
  int64_t count_;
  Copies copies_;
};

}  // namespace fmha
