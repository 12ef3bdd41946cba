#include "calibration/measure.hpp"

#include <array>

#include "calibration/microbenchmark.hpp"
#include "core/math.hpp"
#include "core/random.hpp"
#include "device/compile/compiler.hpp"
#include "gpu/timer.hpp"

namespace fmha::calibration {
namespace {

void fill_with_gauss(Gpu& gpu, DeviceAddress data) {
  constexpr int64_t kPieceBytes = 1 << 20;
  Tensor piece(DType::kBf16, {kPieceBytes / 256, 128});
  fill_normal(piece, 1, Random(1));
  gpu.upload(data, piece.bytes());
  for (int64_t filled = kPieceBytes; filled < kDataBytes; filled *= 2) gpu.copy(data + filled, data, filled);
}

prediction::Measurement measure_one(const Microbenchmark& benchmark, Gpu& gpu, const Buffers& buffers) {
  const KernelHandle kernel = gpu.load(compile(benchmark.source(), gpu.spec().arch));
  const int64_t stride = std::max<int64_t>(round_up(benchmark.bytes, 1 << 16), 1 << 16);
  const int64_t sets = benchmark.cache == CacheMode::kCold ? kDataBytes / stride : 1;
  PlainCalls calls(
      [&](int64_t call) { enqueue(benchmark, kernel, {buffers.data + call % sets * stride, buffers.results}, gpu); });
  gpu.fill(buffers.results, std::byte{0}, kResultBytes);
  const std::array<TimedCalls*, 1> all{&calls};
  const TimingOptions options{.cache = benchmark.cache, .duty = benchmark.duty, .max_seconds = 0};
  const bool is_short = benchmark.ctas == 1;
  const Timing timing = (is_short ? screen_calls : time_calls)(gpu, all, sets, stride, options, [](size_t) {}).front();

  std::array<uint64_t, 2> counters{};
  gpu.download(std::as_writable_bytes(std::span(counters)), buffers.results);
  return {timing.median_us, counters[1] > 0 ? static_cast<double>(counters[0]) / static_cast<double>(counters[1]) : 0};
}

}  // namespace

prediction::Measurements measure(Gpu& gpu) {
  const Buffers buffers{gpu.allocate(kDataBytes, "data"), gpu.allocate(kResultBytes, "results")};
  prediction::Measurements measurements;
  for (const Microbenchmark& benchmark : microbenchmarks(gpu.spec())) {
    fill_with_gauss(gpu, buffers.data);  // stores overwrite it
    measurements[benchmark.name] = measure_one(benchmark, gpu, buffers);
  }
  gpu.release(buffers.data);
  gpu.release(buffers.results);
  return measurements;
}

}  // namespace fmha::calibration
