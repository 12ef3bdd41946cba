#include "candidates/manifest/prepare.hpp"

#include <memory>

#include "device/buffer_set.hpp"

namespace fmha {

PreparedKernel prepare_manifest(const Manifest& manifest, Device& device) {
  PreparedKernel kernel = prepare_plan(manifest.plan, device);
  kernel.bind = [&device, stored = manifest.stored, bind = std::move(kernel.bind)](Bindings buffers) -> Call {
    const auto storage = std::make_shared<BufferSet>(device);
    for (const auto& [name, value] : stored) {
      DeviceBuffer& buffer = storage->add(name, std::ssize(value.bytes));
      buffer.upload(bind_arguments({.arguments = {value}}, buffers, device).front());
      buffers[name] = buffer.address();
    }
    return [storage, call = bind(buffers)] { call(); };
  };
  return kernel;
}

}  // namespace fmha
