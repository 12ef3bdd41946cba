#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "candidates/gaps.hpp"
#include "candidates/plugin/traits.hpp"
#include "candidates/prepared.hpp"
#include "core/host_buffer.hpp"
#include "device/buffer.hpp"

namespace fmha {

/// A tensor, and where it starts.
struct Placed {
  TensorSpec spec;
  DeviceAddress address = 0;
};

/// What stays the same for all calls of a plug-in on one problem.
struct Stage {
  Problem problem;
  std::vector<TensorSpec> tensors;  ///< in the plug-in's layouts
  LseBase lse = LseBase::kE;
  Device* home = nullptr;   ///< has the program's buffers
  Device* place = nullptr;  ///< runs the plug-in: the same device, or the host's memory
  Gaps gaps = Gaps::kNan;   ///< between the padded rows of a copied input
};

/// One set of the program's buffers as a plug-in wants it. What it wants otherwise is a copy between guard zones.
class Staging {
 public:
  /// Copies the inputs as they are now.
  Staging(Stage stage, const Bindings& buffers);

  const Bindings& bindings() const { return bindings_; }

  /// Outputs that the plug-in allocated itself, by name. They take the place of those that it was offered.
  using Returned = std::map<std::string, Placed>;
  void poison(const Returned& returned = {});
  /// Puts the outputs into the program's buffers, in its layouts and with a natural logarithm.
  Collected collect(const Returned& returned = {});

 private:
  struct Copy {
    DeviceBuffer buffer;
    std::optional<HostBuffer> contents;  ///< of an input
  };

  void add_copy(const TensorSpec& wanted, const Placed& original);
  void bring_home(const Placed& output, bool is_returned);

  Stage stage_;
  std::map<std::string, Placed> originals_;
  Bindings bindings_;
  std::vector<Copy> copies_;
};

/// Gives a kernel, which runs on `device` and writes to the buffers it is bound to, its traits and what the run
/// adds.
PreparedKernel with_traits(PreparedKernel kernel, const Traits& traits, const Declarations& added, const Fit& fit,
                           const Problem& problem, Device& device);

}  // namespace fmha
