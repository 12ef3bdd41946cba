#include "device/buffer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <utility>
#include <vector>

#include "core/dtype.hpp"
#include "core/host_buffer.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

// More than a token's row of all heads. And on Blackwell, NVIDIA's driver can let a tensor map with overlapping
// dimensions fault unless this much memory backs it.
constexpr int64_t kGuardBytes = 128 << 10;
constexpr int64_t kDownloadBytes = 64 << 20;
constexpr int64_t kCompareBytes = 4 << 20;

bool same_bytes(std::span<const std::byte> a, std::span<const std::byte> b) {
  std::atomic<bool> same = true;
  parallel_chunks(std::ssize(a), kCompareBytes, [&](int64_t begin, int64_t end) {
    if (std::memcmp(&a[begin], &b[begin], end - begin) != 0) same = false;
  });
  return same;
}

}  // namespace

DeviceBuffer::DeviceBuffer(Device& device, std::string name, int64_t bytes)
    : device_(&device),
      name_(std::move(name)),
      bytes_(bytes),
      guard_bytes_(device.spec().capabilities().checks_bounds ? 0 : kGuardBytes),
      allocation_(device.allocate(std::max<int64_t>(1, bytes + 2 * guard_bytes_), name_)) {
  poison_guards();
}

DeviceBuffer::DeviceBuffer(DeviceBuffer&& other) noexcept
    : device_(std::exchange(other.device_, nullptr)),
      name_(std::move(other.name_)),
      bytes_(other.bytes_),
      guard_bytes_(other.guard_bytes_),
      allocation_(other.allocation_) {}

DeviceBuffer::~DeviceBuffer() {
  if (device_ != nullptr) device_->release(allocation_);
}

std::optional<int64_t> DeviceBuffer::first_difference(std::span<const std::byte> expected) const {
  HostBuffer staging(std::min(bytes_, kDownloadBytes));
  for (int64_t offset = 0; offset < bytes_; offset += kDownloadBytes) {
    const std::span<std::byte> found = staging.as().first(std::min(kDownloadBytes, bytes_ - offset));
    const std::span<const std::byte> wanted = expected.subspan(offset, found.size());
    device_->download(found, address() + offset);
    if (!same_bytes(found, wanted)) return offset + (std::ranges::mismatch(found, wanted).in1 - found.begin());
  }
  return std::nullopt;
}

std::optional<Finding> DeviceBuffer::inspect_unchanged(std::span<const std::byte> uploaded) const {
  const std::optional<int64_t> offset = first_difference(uploaded);
  if (!offset) return std::nullopt;
  return Finding{.kind = "input-modified",
                 .message = fmt::format("the kernel changed its input '{}', first at byte {}", name_, *offset)};
}

std::optional<Finding> DeviceBuffer::inspect_guards() {
  if (guard_bytes_ == 0) return std::nullopt;
  static const std::vector<std::byte> kIntact(kGuardBytes, kPoison);
  std::vector<std::byte> zone(kGuardBytes);
  for (const int64_t start : {bytes_, -kGuardBytes}) {
    device_->download(zone, address() + start);
    if (same_bytes(zone, kIntact)) continue;
    const int64_t offset = start + (std::ranges::mismatch(zone, kIntact).in1 - zone.begin());
    poison_guards();
    return Finding{.kind = "stray-write",
                   .message = fmt::format("the kernel wrote {} of '{}': at byte {}, and it has {}",
                                          offset < 0 ? "before the start" : "past the end", name_, offset, bytes_)};
  }
  return std::nullopt;
}

void DeviceBuffer::poison_guards() {
  if (guard_bytes_ == 0) return;
  device_->fill(allocation_, kPoison, guard_bytes_);
  device_->fill(address() + bytes_, kPoison, guard_bytes_);
}

}  // namespace fmha
