#include "gpu/stopwatch.hpp"

#include <array>

#include "gpu/driver.hpp"

namespace fmha {
namespace {

// Plain PTX that the driver assembles for any card, so that timing needs no compiler.
constexpr const char* kHelpersPtx = R"(
.version 7.0
.target sm_75
.address_size 64

.entry hold(.param .u64 nanoseconds) {
  .reg .u64 now, end;
  .reg .pred waiting;
  ld.param.u64 end, [nanoseconds];
  mov.u64 now, %globaltimer;
  add.u64 end, end, now;
again:
  mov.u64 now, %globaltimer;
  setp.lt.u64 waiting, now, end;
  @waiting bra again;
}

.entry read(.param .u64 buffer) {
  .reg .u32 block, threads, thread, word<4>;
  .reg .u64 address;
  mov.u32 block, %ctaid.x;
  mov.u32 threads, %ntid.x;
  mov.u32 thread, %tid.x;
  mad.lo.u32 thread, block, threads, thread;
  ld.param.u64 address, [buffer];
  mad.wide.u32 address, thread, 16, address;
  ld.volatile.global.v4.u32 {word0, word1, word2, word3}, [address];
}
)";
constexpr uint32_t kReadThreads = 256;
constexpr int64_t kReadBytesPerBlock = int64_t{kReadThreads} * 16;
constexpr uint64_t kHoldNanoseconds = 200'000;
constexpr int64_t kEvictedL2s = 3;

std::shared_ptr<CUevent_st> make_event() {
  CUevent event = nullptr;
  check_cuda(driver().cuEventCreate(&event, CU_EVENT_DEFAULT), "create an event");
  return {event, driver().cuEventDestroy};
}

}  // namespace

Stopwatch::Stopwatch(Gpu& gpu)
    : gpu_(gpu),
      start_(make_event()),
      stop_(make_event()),
      hold_(gpu.load({.entry = "hold", .ptx = kHelpersPtx})),
      read_(gpu.load({.entry = "read", .ptx = kHelpersPtx})) {}

Stopwatch::~Stopwatch() {
  if (scratch_) gpu_.release(scratch_);
}

void Stopwatch::evict_l2() {
  const int64_t bytes = kEvictedL2s * gpu_.spec().l2_bytes;
  if (!scratch_) {
    scratch_ = gpu_.allocate(bytes, "evicting the L2");
    gpu_.fill(scratch_, std::byte{1}, bytes);
  }
  const auto blocks = static_cast<uint32_t>(bytes / kReadBytesPerBlock);
  gpu_.enqueue(read_, {.grid = {blocks, 1, 1}, .block = {kReadThreads, 1, 1}},
               std::array{Argument::of(scratch_).bytes});
}

void Stopwatch::hold() { gpu_.enqueue(hold_, {}, std::array{Argument::of(kHoldNanoseconds).bytes}); }

void Stopwatch::start() { check_cuda(driver().cuEventRecord(start_.get(), gpu_.stream()), "record an event"); }

void Stopwatch::stop() { check_cuda(driver().cuEventRecord(stop_.get(), gpu_.stream()), "record an event"); }

double Stopwatch::elapsed_us() const {
  float milliseconds = 0;
  check_cuda(driver().cuStreamSynchronize(gpu_.stream()), "wait for the timed work");
  check_cuda(driver().cuEventElapsedTime(&milliseconds, start_.get(), stop_.get()), "read an event");
  return 1000.0 * milliseconds;
}

}  // namespace fmha
