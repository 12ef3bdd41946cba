#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fmha::prediction {

/// A card's figures. A latency is in cycles of the SM, and so is any other time whose name has no unit.
struct Parameters {
  // The clock. A card slows down once its load passes the knee; the load is its tensor cores' share of the time, plus
  // so much of that of its memory, its L2 and its issue slots.
  double clock_mhz = 0;
  double mma_clock_mhz = 0;  ///< while a kernel uses the tensor cores at all
  double burst_knee = 0;
  double burst_slope_mhz = 0;
  double sustained_knee = 0;
  double sustained_slope_mhz = 0;
  double memory_load = 0;
  double l2_load = 0;
  double issue_load = 0;

  // Launches.
  double launch_us = 0;          ///< from one kernel to the next in a graph
  double cluster_launch_us = 0;  ///< more for a launch with clusters
  double dependent_launch_us = 0;
  double cta_start_cycles = 0;   ///< between two starts on one SM
  double cta_switch_cycles = 0;  ///< from a CTA's end until the next has its place
  double sms_in_gpc = 0;

  // One warp's instruction on one scheduler's pipe.
  double fma_cycles = 0;
  double multiply_cycles = 0;
  double alu_cycles = 0;
  double half_cycles = 0;
  double pack_cycles = 0;
  double pack_fp8_cycles = 0;
  double double_cycles = 0;
  double special_cycles = 0;
  double special_queue_cycles = 0;
  double special_latency = 0;
  double branch_cycles = 0;
  double code_miss_cycles = 0;   ///< more for a branch to code that the SM has not run yet
  double code_fetch_cycles = 0;  ///< for each 32 instructions that it has not run yet
  double operand_cycles = 0;     ///< until an instruction that leaves the scheduler has read its registers
  double other_latency = 0;

  // Tensor cores.
  double mma_sync_cycles = 0;  ///< of m16n8k16
  double column_cycles = 0;    ///< of wgmma or tcgen05.mma, for each column of its accumulator
  double wgmma_min_cycles = 0;
  double issue_beside_wgmma = 0;
  double mma_queue = 0;  ///< MMAs that can wait for the tensor cores
  double mma_latency = 0;
  double shared_a_mma_latency = 0;
  double pair_mma_latency = 0;  ///< more for a pair of CTAs
  double tmem_bytes = 0;        ///< in a cycle, for one scheduler
  double tmem_latency = 0;

  // Within an SM or a cluster.
  double shared_latency = 0;
  double shuffle_latency = 0;
  double copy_bytes = 0;  ///< that a bulk copy writes in one cycle of shared memory
  double l1_latency = 0;
  double cta_barrier = 0;
  double cta_fence = 0;
  double mbarrier_test = 0;
  double mbarrier_wake = 0;
  double remote_latency = 0;
  double cluster_barrier = 0;

  // Global memory.
  double sm_read_bytes = 0;  ///< in a cycle
  double sm_write_bytes = 0;
  double store_queue_cycles = 0;
  double l2_latency = 0;
  double l2_far_cycles = 0;  ///< more for what another SM has written
  double l2_gbps = 0;
  double l2_shared_gbps = 0;   ///< for what all the SMs of a GPC read at once
  double merged_share = 0;     ///< of such reads, those that come close enough in time to be merged
  double l2_slack_cycles = 0;  ///< how far SMs drift apart, so that their bursts do not meet in the L2
  double l2_write_gbps = 0;
  double l2_sum_gbps = 0;
  double memory_latency = 0;      ///< more than the L2's
  double memory_tail_cycles = 0;  ///< more for each doubling of a request's lines, since the slowest one counts
  double memory_load_cycles = 0;  ///< more while the memory is always busy
  double memory_gbps = 0;
  double memory_write_gbps = 0;
  double write_back_cycles = 0;  ///< more for a read while the memory is always busy with writes
  double shared_miss_share = 0;  ///< of `memory_latency`, for data that another CTA has fetched
  double atomic_latency = 0;
  double gpu_fence = 0;
  double tensor_map_cycles = 0;
  double tma_min_cycles = 0;
  double tma_latency = 0;
  double tma_store_latency = 0;
};

struct ParameterRow {
  std::string_view name;
  double Parameters::* value;
  bool must_be_positive = false;
};

std::span<const ParameterRow> parameter_rows();

/// Of one microbenchmark on a card.
struct Measurement {
  double time_us = 0;
  double cycles = 0;  ///< of its first CTA, where the kernel counts them
};

using Measurements = std::map<std::string, Measurement, std::less<>>;

/// The parameters of one card, and where each comes from.
struct CardModel {
  std::string name;  ///< "h100-1"
  int arch = 0;
  int sm_count = 0;
  std::string accuracy;
  Parameters parameters;
  std::map<std::string, std::string, std::less<>> sources;
  Measurements measurements;
};

std::optional<CardModel> built_in_model(int arch);
/// What a calibration starts from: the built-in model of the nearest architecture, with no measurements.
CardModel starting_model(int arch);
/// Throws InputError.
CardModel read_model(const std::string& path);
std::string json_of(const CardModel& model);

}  // namespace fmha::prediction
