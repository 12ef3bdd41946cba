#include "calibration/microbenchmark.hpp"

#include <array>
#include <bit>

#include "abi/calibration.hpp"

namespace fmha::calibration {
namespace {

using List = std::vector<Microbenchmark>;
using enum CacheMode;

using P = prediction::Parameters;

constexpr uint32_t kTile = 16 << 10;

uint32_t sms_of(const DeviceSpec& device) { return static_cast<uint32_t>(device.sm_count); }
/// With this much shared memory, a CTA has its SM to itself.
uint32_t whole_kib(const DeviceSpec& device) { return static_cast<uint32_t>(device.shared_bytes_per_block >> 10); }

List of_threads(const DeviceSpec& device) {
  const uint32_t sms = sms_of(device), whole = whole_kib(device);
  constexpr uint32_t kStride = 4224;
  List list{
      {"nothing/wave", &P::launch_us, sms, 384, 1, whole},
      {.name = "fma_rate/clock", .settles = &P::clock_mhz, .repeats = 131072},
      {.name = "mma_rate/clock", .settles = &P::mma_clock_mhz, .threads = 512, .repeats = 8192},
      {"nothing/many", &P::cta_start_cycles, 256 * sms, 128},
      {"nothing/waves", &P::cta_switch_cycles, 32 * sms, 384, 1, whole},
      {.name = "branches", .settles = &P::branch_cycles, .repeats = 2048},
      {.name = "fma_rate", .settles = &P::fma_cycles, .threads = 512, .repeats = 4096},
      {.name = "max_rate", .settles = &P::alu_cycles, .threads = 512, .repeats = 4096},
      {.name = "multiply_rate", .settles = &P::multiply_cycles, .threads = 512, .repeats = 4096},
      {.name = "half_rate", .settles = &P::half_cycles, .threads = 512, .repeats = 4096},
      {.name = "pack_rate", .settles = &P::pack_cycles, .threads = 512, .repeats = 4096},
      {.name = "ex2_rate", .settles = &P::special_cycles, .threads = 512, .repeats = 4096},
      {.name = "mma_rate", .settles = &P::mma_sync_cycles, .threads = 512, .repeats = 4096},
      {.name = "ex2_chain", .settles = &P::special_latency, .repeats = 2048},
      {.name = "shuffle_chain", .settles = &P::shuffle_latency, .repeats = 2048},
      {.name = "shared_chain", .settles = &P::shared_latency, .shared_kib = 1, .repeats = 2048},
      {.name = "l1_chain", .settles = &P::l1_latency, .repeats = 2048},
      {.name = "cta_barrier", .settles = &P::cta_barrier, .threads = 256, .repeats = 2048},
      {.name = "global_chain/l2",
       .settles = &P::l2_latency,
       .threads = 1,
       .repeats = 256,
       .size = kStride,
       .span = 256},
      {.name = "global_chain/memory",
       .settles = &P::memory_latency,
       .threads = 1,
       .cache = kCold,
       .bytes = int64_t{256} * kStride,
       .repeats = 256,
       .size = kStride,
       .span = 256},
      {.name = "atomic_chain", .settles = &P::atomic_latency, .threads = 1, .repeats = 256},
      {.name = "store_and_fence", .settles = &P::gpu_fence, .threads = 1, .repeats = 256},
  };
  if (device.arch >= 89)
    list.push_back({.name = "pack_fp8_rate", .settles = &P::pack_fp8_cycles, .threads = 512, .repeats = 4096});

  const int64_t step_bytes = int64_t{sms} * 256 * 16;
  const auto add_streams = [&](const std::string& entry, auto of_sm, auto of_l2, auto of_memory) {
    constexpr uint32_t kSteps = 448;
    list.push_back({.name = entry + "/one-sm",
                    .settles = of_sm,
                    .threads = 256,
                    .shared_kib = whole,
                    .repeats = 1024,
                    .span = 256});
    list.push_back({.name = entry + "/l2",
                    .settles = of_l2,
                    .ctas = sms,
                    .threads = 256,
                    .shared_kib = whole,
                    .repeats = 512,
                    .span = 32});
    list.push_back({entry + "/memory", of_memory, sms, 256, 1, whole, kCold, Duty::kBurst, kSteps * step_bytes, kSteps,
                    0, kSteps});
  };
  add_streams("cp_async_stream", &P::sm_read_bytes, &P::l2_gbps, &P::memory_gbps);
  add_streams("store_stream", &P::sm_write_bytes, &P::l2_write_gbps, &P::memory_write_gbps);
  list.insert(list.end(),
              {{.name = "scattered_stores/sectors", .threads = 256, .repeats = 512, .size = 32},
               {.name = "scattered_stores/halves", .threads = 256, .repeats = 256, .size = 16},
               {.name = "local_words/one-sm", .threads = 256, .repeats = 2048},
               {.name = "local_words/card", .ctas = sms, .threads = 256, .shared_kib = whole, .repeats = 1024}});
  if (!device.architecture().has_tma) return list;
  list.push_back({"nothing/pairs", &P::cluster_launch_us, sms / 2 * 2, 384, 2, whole});
  return list;
}

List of_copies(const DeviceSpec& device) {
  const uint32_t sms = sms_of(device);
  List list{
      {.name = "mbarrier_test", .settles = &P::mbarrier_test, .repeats = 2048},
      {.name = "mbarrier_turns", .settles = &P::mbarrier_wake, .threads = 64, .repeats = 512},
      {.name = "cluster_barrier",
       .settles = &P::cluster_barrier,
       .ctas = 2,
       .threads = 128,
       .cluster = 2,
       .repeats = 256},
      {.name = "remote_turns", .settles = &P::remote_latency, .ctas = 2, .cluster = 2, .repeats = 256},
      {.name = "proxy_fence", .settles = &P::cta_fence, .repeats = 1024},
      {.name = "tma_loads/one-sm",
       .settles = &P::sm_read_bytes,
       .repeats = 256,
       .size = kTile,
       .span = 128,
       .depth = 4},
      {.name = "tma_loads/l2-chain", .settles = &P::tma_latency, .repeats = 128, .size = 1024, .span = 128, .depth = 1},
      {.name = "tma_loads/first",
       .settles = &P::tensor_map_cycles,
       .cache = kCold,
       .repeats = 1,
       .size = 1024,
       .span = 2,
       .depth = 1},
      {.name = "tma_loads/l2",
       .settles = &P::l2_gbps,
       .ctas = sms,
       .repeats = 256,
       .size = kTile,
       .span = 8,
       .depth = 4},
      {.name = "tma_loads/merged",
       .settles = &P::l2_shared_gbps,
       .ctas = sms,
       .repeats = 256,
       .size = kTile,
       .span = 64,
       .depth = 8,
       .sharers_log2 = 4},
      {.name = "tma_loads/memory",
       .settles = &P::memory_gbps,
       .ctas = sms,
       .cache = kCold,
       .repeats = 128,
       .size = kTile,
       .span = 128,
       .depth = 4},
      {.name = "tma_loads/small", .repeats = 1024, .size = 1024, .span = 128, .depth = 32},
      {.name = "tma_loads/tile-chain", .repeats = 128, .size = kTile, .span = 128, .depth = 1},
      {.name = "tma_loads/cold-chain",
       .settles = &P::memory_tail_cycles,
       .cache = kCold,
       .repeats = 128,
       .size = kTile,
       .span = 128,
       .depth = 1},
      {.name = "tma_loads/shallow",
       .settles = &P::memory_load_cycles,
       .ctas = sms,
       .cache = kCold,
       .repeats = 64,
       .size = kTile,
       .span = 64,
       .depth = 1},
      {.name = "tma_loads/short", .ctas = sms, .cache = kCold, .repeats = 4, .size = kTile, .span = 4, .depth = 4},
      {.name = "tma_stores/chain",
       .settles = &P::tma_store_latency,
       .threads = 128,
       .repeats = 128,
       .size = 1024,
       .span = 128,
       .depth = 1},
      {.name = "tma_stores/one-sm", .threads = 128, .repeats = 128, .size = kTile, .span = 128, .depth = 8},
      {.name = "tma_stores/memory",
       .ctas = sms,
       .threads = 128,
       .cache = kCold,
       .repeats = 64,
       .size = kTile,
       .span = 64,
       .depth = 8},
      {.name = "bulk_sums",
       .settles = &P::l2_sum_gbps,
       .ctas = sms,
       .threads = 128,
       .repeats = 128,
       .size = kTile,
       .span = 8,
       .depth = 8},
  };
  for (Microbenchmark& one : list) {
    one.shared_kib = whole_kib(device);
    if (one.cache == kCold) one.bytes = int64_t{one.ctas} * one.span * one.size;
  }
  return list;
}

List of_wgmma(const DeviceSpec& device) {
  const uint32_t sms = sms_of(device);
  List list{
      {.name = "wide_mmas", .settles = &P::column_cycles, .threads = 256, .repeats = 256},
      {.name = "one_register_mma", .settles = &P::mma_latency, .threads = 128, .repeats = 512},
      {.name = "one_shared_mma", .settles = &P::shared_a_mma_latency, .threads = 128, .repeats = 512},
      {.name = "tiny_register_mmas", .settles = &P::wgmma_min_cycles, .threads = 256, .repeats = 256},
      {.name = "shared_mmas", .threads = 128, .repeats = 256},
      {.name = "narrow_shared_mmas", .threads = 256, .repeats = 256},
      {.name = "mma_queue", .threads = 128, .repeats = 512},
      {.name = "fma_beside_mmas", .threads = 384, .repeats = 128, .span = 2048},
      {.name = "mix_beside_mmas", .threads = 384, .repeats = 128, .span = 384},
      {.name = "loads_beside_mmas", .threads = 384, .repeats = 128, .span = 512},
      {.name = "shared_mmas/card", .settles = &P::burst_slope_mhz, .ctas = sms, .threads = 256, .repeats = 512},
      {.name = "shared_mmas/card-at-rest", .ctas = sms, .threads = 256, .repeats = 512, .depth = 40},
      {.name = "register_mmas/card", .ctas = sms, .threads = 256, .repeats = 512},
      {.name = "fp8_mmas/card", .ctas = sms, .threads = 256, .repeats = 512},
      {.name = "shared_mmas/sustained",
       .settles = &P::sustained_slope_mhz,
       .ctas = sms,
       .threads = 256,
       .duty = Duty::kSustained,
       .repeats = 512},
  };
  for (Microbenchmark& one : list) one.shared_kib = whole_kib(device);
  return list;
}

List of_tcgen05(const DeviceSpec& device) {
  const uint32_t sms = sms_of(device);
  List list{
      {.name = "tmem_rate", .settles = &P::tmem_bytes, .threads = 512, .repeats = 512},
      {.name = "tmem_chain", .settles = &P::tmem_latency, .threads = 128, .repeats = 1024},
      {.name = "wide_ummas", .settles = &P::column_cycles, .threads = 128, .repeats = 32},
      {.name = "one_tmem_umma", .settles = &P::mma_latency, .threads = 128, .repeats = 512},
      {.name = "one_shared_umma", .settles = &P::shared_a_mma_latency, .threads = 128, .repeats = 512},
      {.name = "wide_ummas/card", .settles = &P::burst_slope_mhz, .ctas = sms, .threads = 128, .repeats = 128},
      {.name = "wide_ummas/sustained",
       .settles = &P::sustained_slope_mhz,
       .ctas = sms,
       .threads = 128,
       .duty = Duty::kSustained,
       .repeats = 128},
  };
  for (Microbenchmark& one : list) one.shared_kib = whole_kib(device);
  return list;
}

}  // namespace

std::vector<Microbenchmark> microbenchmarks(const DeviceSpec& device) {
  List all;
  const auto add = [&](const char* file, const List& list) {
    for (const Microbenchmark& one : list) all.emplace_back(one).file = file;
  };
  add("threads", of_threads(device));
  if (device.architecture().has_tma) add("copies", of_copies(device));
  if (device.architecture().has_wgmma) add("wgmma", of_wgmma(device));
  if (device.architecture().has_tensor_memory) add("tcgen05", of_tcgen05(device));
  return all;
}

void enqueue(const Microbenchmark& benchmark, KernelHandle kernel, const Buffers& buffers, Device& device) {
  constexpr uint32_t kRowBytes = 256;
  abi::CalibrationParams params{.data = buffers.data,
                                .results = buffers.results,
                                .repeats = benchmark.repeats,
                                .size = benchmark.size,
                                .span = benchmark.span,
                                .depth = benchmark.depth,
                                .sharers_log2 = benchmark.sharers_log2};
  if (benchmark.name.starts_with("tma_")) {
    const uint64_t bytes = uint64_t{benchmark.ctas} * benchmark.span * benchmark.size;
    params.map = std::bit_cast<abi::TensorMap>(device.encode({.sizes = {kRowBytes / 2, bytes / kRowBytes, 1, 1},
                                                              .strides_bytes = {kRowBytes, bytes, bytes},
                                                              .box = {64, benchmark.size / 128, 1, 1},
                                                              .swizzle = TensorMapShape::Swizzle::k128B},
                                                             buffers.data));
  }
  device.enqueue(kernel,
                 {.grid = {benchmark.ctas, 1, 1},
                  .block = {benchmark.threads, 1, 1},
                  .cluster = {benchmark.cluster, 1, 1},
                  .shared_bytes = benchmark.shared_kib << 10},
                 std::array{Argument::of(params).bytes});
}

}  // namespace fmha::calibration
