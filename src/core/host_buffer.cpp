#include "core/host_buffer.hpp"

#include <sys/mman.h>

#include "core/error.hpp"
#include "core/math.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

constexpr size_t kCacheLineBytes = 64;
constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

HostBuffer::HostBuffer(int64_t bytes) : bytes_(bytes) {
  const bool huge = bytes_ >= 4 * kHugePageBytes;
  const size_t alignment = huge ? kHugePageBytes : kCacheLineBytes;
  const size_t rounded = round_up(bytes_ + 1, alignment);
  memory_.reset(std::aligned_alloc(alignment, rounded));
  if (!memory_) throw EnvironmentError("the host has no room for {} more", format_bytes(static_cast<double>(bytes)));
  // Faulting small pages in takes longer than filling them.
  if (huge) madvise(memory_.get(), rounded, MADV_HUGEPAGE);
}

}  // namespace fmha
