#pragma once

#include <bit>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "core/random.hpp"
#include "gpu/gpu.hpp"

namespace fmha {

class HostRegionTable final : public RegionTable {
 public:
  explicit HostRegionTable(std::span<const Region> regions) : regions_(regions.begin(), regions.end()) {}

  void fill_from(Region source, uint32_t seed) override {
    Random random(seed);
    for (const Region& region : regions_)
      for (uint32_t& word : words_of(region)) word = words_of(source)[random.below(source.bytes / 4)];
  }

  void enqueue_digests() override {
    for (const Region& region : regions_) {
      RegionDigest& digest = digests_.emplace_back();
      for (const uint32_t word : words_of(region)) {
        digest.hash = Random(digest.hash).fork(word).next();
        digest.poisoned_words += word == UINT32_MAX ? 1 : 0;
      }
    }
  }

  std::vector<RegionDigest> digests() override { return std::exchange(digests_, {}); }

 private:
  static std::span<uint32_t> words_of(Region region) {
    return {std::bit_cast<uint32_t*>(region.address), static_cast<size_t>(region.bytes / 4)};
  }

  std::vector<Region> regions_;
  std::vector<RegionDigest> digests_;
};

/// A card whose memory is the host's. Its kernels are C++ functions that the test calls on that memory.
class FakeGpu final : public Gpu {
 public:
  static std::byte* at(DeviceAddress address) { return std::bit_cast<std::byte*>(address); }

  const DeviceSpec& spec() const override { return device_spec; }
  CUstream_st* stream() const override { return nullptr; }
  std::string pci_bus_id() const override { return ""; }
  int64_t free_bytes() const override { return free_memory; }
  std::unique_ptr<RegionTable> table_of(std::span<const Region> regions) override {
    return std::make_unique<HostRegionTable>(regions);
  }

  DeviceAddress allocate(int64_t bytes, std::string_view /*name*/) override {
    std::vector<std::byte> memory(bytes);
    const auto address = std::bit_cast<DeviceAddress>(memory.data());
    allocations[address] = std::move(memory);
    return address;
  }
  void release(DeviceAddress address) noexcept override { allocations.erase(address); }
  void upload(DeviceAddress to, std::span<const std::byte> from) override {
    std::memcpy(checked(to, from.size()), from.data(), from.size());
  }
  void download(std::span<std::byte> to, DeviceAddress from) override {
    std::memcpy(to.data(), checked(from, to.size()), to.size());
  }
  void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) override {
    std::memcpy(checked(to, bytes), checked(from, bytes), bytes);
  }
  void fill(DeviceAddress to, std::byte value, int64_t bytes) override {
    std::memset(checked(to, bytes), std::to_integer<int>(value), bytes);
  }

  TensorMapBytes encode(const TensorMapShape&, DeviceAddress) override { throw Error("no tensor maps here"); }
  KernelHandle load(const CompiledKernel&) override { throw Error("no PTX here"); }
  void enqueue(KernelHandle, const LaunchShape&, std::span<const std::vector<std::byte>>) override {}
  Outcome finish() override { return std::exchange(next_outcome, {}); }

  std::map<DeviceAddress, std::vector<std::byte>> allocations;
  int64_t free_memory = int64_t{1} << 30;
  Region foreign;  ///< what a kernel allocated for itself
  Outcome next_outcome;
  DeviceSpec device_spec{.id = "cuda:0", .name = "fake", .arch = 90, .l2_bytes = 16 << 10};

 private:
  std::byte* checked(DeviceAddress address, size_t bytes) {
    if (Region{address, static_cast<int64_t>(bytes)} == foreign) return at(address);
    const auto after = allocations.upper_bound(address);
    if (after == allocations.begin() || address + bytes > std::prev(after)->first + std::prev(after)->second.size())
      throw std::logic_error("the host reached outside an allocation");
    return at(address);
  }
};

}  // namespace fmha
