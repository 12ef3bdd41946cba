#include "device/host_memory.hpp"

#include <bit>
#include <cstring>
#include <map>

#include "core/error.hpp"
#include "core/host_buffer.hpp"

namespace fmha {
namespace {

void* pointer(DeviceAddress address) { return std::bit_cast<void*>(address); }

[[noreturn]] void refuse_to_launch() { throw Error("the host's memory runs no kernels"); }

class HostMemory final : public Device {
 public:
  const DeviceSpec& spec() const override { return spec_; }

  DeviceAddress allocate(int64_t bytes, std::string_view /*name*/) override {
    HostBuffer buffer(bytes);
    return buffers_.emplace(std::bit_cast<DeviceAddress>(buffer.as().data()), std::move(buffer)).first->first;
  }
  void release(DeviceAddress address) noexcept override { buffers_.erase(address); }
  void upload(DeviceAddress to, std::span<const std::byte> from) override {
    std::memcpy(pointer(to), from.data(), from.size());
  }
  void download(std::span<std::byte> to, DeviceAddress from) override {
    std::memcpy(to.data(), pointer(from), to.size());
  }
  void copy(DeviceAddress to, DeviceAddress from, int64_t bytes) override {
    std::memmove(pointer(to), pointer(from), bytes);
  }
  void fill(DeviceAddress to, std::byte value, int64_t bytes) override {
    std::memset(pointer(to), std::to_integer<int>(value), bytes);
  }

  TensorMapBytes encode(const TensorMapShape& /*shape*/, DeviceAddress /*base*/) override { refuse_to_launch(); }
  KernelHandle load(const CompiledKernel& /*kernel*/) override { refuse_to_launch(); }
  void enqueue(KernelHandle /*kernel*/, const LaunchShape& /*shape*/,
               std::span<const std::vector<std::byte>> /*arguments*/) override {
    refuse_to_launch();
  }
  Outcome finish() override { return {}; }

 private:
  DeviceSpec spec_{.id = "cpu"};
  std::map<DeviceAddress, HostBuffer> buffers_;
};

}  // namespace

Device& host_memory() {
  static HostMemory memory;
  return memory;
}

}  // namespace fmha
