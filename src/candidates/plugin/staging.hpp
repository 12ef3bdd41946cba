#pragma once

#include <map>
#include <memory>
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

/// A tensor as a plug-in wants it.
struct StagedCopy {
  DeviceBuffer buffer;
  std::optional<HostBuffer> contents;  ///< of an input
};

/// What stays the same for all calls of a plug-in on one problem.
struct Stage {
  Problem problem;
  std::vector<TensorSpec> tensors;  ///< in the plug-in's layouts
  LseBase lse = LseBase::kE;
  Device* home = nullptr;   ///< has the program's buffers
  Device* place = nullptr;  ///< runs the plug-in: the same device, or the host's memory
  Gaps gaps = Gaps::kNan;   ///< between the padded rows of a copied input
  /// By the original's address. Calls that share an input share its copy too, and so find the same in the L2.
  using InputCopies = std::map<DeviceAddress, std::weak_ptr<StagedCopy>>;
  std::shared_ptr<InputCopies> input_copies = std::make_shared<InputCopies>();
};

/// One set of the program's buffers as a plug-in wants it. What it wants otherwise is a copy between guard zones.
class Staging {
 public:
  /// Copies the inputs as they are now, unless another call still has a copy of them.
  Staging(Stage stage, const Bindings& buffers);

  const Bindings& bindings() const { return bindings_; }

  /// Outputs that the plug-in allocated itself, by name. They take the place of those that it was offered.
  using Returned = std::map<std::string, Placed>;
  /// The copies, and the returned outputs.
  std::map<std::string, Region> elsewhere(const Returned& returned = {}) const;
  /// Puts what an input's copy now holds into the program's buffer.
  void collect_input(const std::string& name);
  /// Puts the outputs into the program's buffers, in its layouts and with a natural logarithm.
  Collected collect(const Returned& returned = {});

 private:
  void add_copy(const TensorSpec& wanted, const Placed& original);
  void bring_home(const Placed& output, bool is_returned);

  Stage stage_;
  std::map<std::string, Placed> originals_;
  Bindings bindings_;
  std::map<std::string, std::shared_ptr<StagedCopy>> copies_;
};

/// Gives a kernel, which runs on `device` and writes to the buffers it is bound to, its traits and what the run
/// adds.
PreparedKernel with_traits(PreparedKernel kernel, const Traits& traits, const Declarations& added, const Fit& fit,
                           const Problem& problem, Device& device);

}  // namespace fmha
