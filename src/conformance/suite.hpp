#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "device/arch.hpp"
#include "device/plan.hpp"

/// Small kernels that show what instructions do, so that the simulator can be held to a card.
namespace fmha::conformance {

/// For `.f32` results that the ISA does not fix bit for bit. Only the first few of an output are compared.
struct Tolerance {
  static constexpr size_t kValues = 64;

  double relative = 0;
  double absolute = 0;
  size_t stride_bytes = sizeof(float);
};

/// A stretch of the buffer "out", which is compared bit for bit unless it has a tolerance.
struct Output {
  std::string name;
  size_t bytes = 0;
  std::optional<Tolerance> tolerance;
};

/// One launch. Its kernel takes the buffers "in" and "out", and then its own arguments.
struct Experiment {
  Launch launch;
  std::vector<std::byte> input;
  std::vector<Output> outputs;  ///< one after another
};

/// The experiments on one family of instructions.
struct Suite {
  std::string_view name;
  ArchFeature needs;
  std::vector<Experiment> (*experiments)();

  bool runs_on(int arch) const { return arch_spec(arch).*needs; }
};

std::span<const Suite> suites();

}  // namespace fmha::conformance
