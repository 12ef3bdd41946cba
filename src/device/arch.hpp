#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/cuda_version.hpp"

namespace fmha {

/// The card that the simulator plays for an architecture. Rates are the vendor's peaks.
struct CardSpec {
  std::string_view name;
  int sm_count;
  int64_t l2_bytes;
  double clock_ghz;
  double memory_gbps;
  int mma_flops_per_clock;           ///< of one SM, on 16-bit operands
  int fp4_speedup = 4;               ///< of packed 4-bit operands over those
  int ex2_per_clock = 16;            ///< of one SM
  int shared_bytes_per_clock = 128;  ///< of one SM
};

/// What a GPU architecture has.
struct ArchSpec {
  int number = 0;                    ///< the compute capability times ten: 90, 100
  int64_t shared_bytes_per_cta = 0;  ///< the most that a kernel can opt in to
  bool has_specific_target = false;  ///< some instructions need a target such as sm_90a
  bool has_sm90_ptx = false;         ///< what sm_90 added for good: stmatrix, elect, setmaxnreg, mbarrier.try_wait, ...
  bool has_clusters = false;
  bool has_tma = false;
  bool has_wgmma = false;
  bool has_tensor_memory = false;   ///< and the tcgen05 instructions
  bool has_launch_control = false;  ///< clusterlaunchcontrol
  bool has_sm100_ptx = false;  ///< what sm_100 added for good: 4- and 6-bit conversions, mixed precision, st.bulk, ...
  bool has_float_redux = false;
  bool has_stochastic_rounding = false;  ///< cvt.rs
  bool has_tmem_int8 = false;            ///< tcgen05.mma.kind::i8
  bool has_tmem_reduction = false;       ///< tcgen05.ld.red
  bool has_fp4_k96 = false;              ///< 4-bit MMAs with K = 96, and the descriptors that they need
  bool has_scaled_mma_sync = false;      ///< mma.sync with a .kind: block scales, and 4- and 6-bit operands
  CudaVersion min_cuda = kMinCuda;       ///< the first release whose compiler knows it
  std::optional<CardSpec> card;          ///< only where there is a simulator

  /// What follows "sm_" or "compute_" in a compiler's options: "80", "90a".
  std::string target() const;
};

/// One of the `has_` fields, for tables that say what a row needs.
using ArchFeature = bool ArchSpec::*;

/// An architecture that the table lacks is taken to have what the one before it has.
ArchSpec arch_spec(int number);

/// What `sim` stands for.
inline constexpr int kDefaultSimulatedArch = 100;

/// The architectures that have a `card`, oldest first.
std::vector<ArchSpec> simulated_archs();

/// Throws InputError for an architecture that has no simulator.
CardSpec simulated_card(int number);

}  // namespace fmha
