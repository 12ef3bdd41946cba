#pragma once

#include <cstdint>
#include <memory>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "device/binding.hpp"
#include "device/compile/compiler.hpp"
#include "sim/simulator.hpp"

namespace fmha {

inline void PrintTo(const Finding& finding, std::ostream* stream) {
  *stream << finding.kind << " at " << finding.site.file << ":" << finding.site.line << ": " << finding.message;
}

/// A simulator with the buffers "in" and "out", which a kernel takes as its first arguments.
class SimBench {
 public:
  explicit SimBench(const SimOptions& options = {}, std::span<const std::byte> input = {}, int64_t output_bytes = 4096)
      : device(make_simulator(options)),
        in(device->allocate(std::ssize(input), "in")),
        out(device->allocate(output_bytes, "out")) {
    device->upload(in, input);
    device->fill(out, std::byte{0}, output_bytes);
  }

  Outcome run(const CompiledKernel& kernel, const LaunchShape& shape, const std::vector<Argument>& more = {}) {
    Launch launch{.arguments = {Argument::of(in), Argument::of(out)}};
    launch.arguments.insert(launch.arguments.end(), more.begin(), more.end());
    device->enqueue(device->load(kernel), shape, bind_arguments(launch, {{"in", in}, {"out", out}}, *device));
    return device->finish();
  }

  /// `body` is that of `k(const unsigned* in, unsigned* out)`, and starts on line 2 of "k.cu".
  Outcome run_cuda(const std::string& body, const LaunchShape& shape = {.block = {32, 1, 1}},
                   const std::string& before = "") {
    const std::string text =
        before + R"(extern "C" __global__ void k(const unsigned* in, unsigned* out) {)" + "\n" + body + "\n}";
    return run(compile({"k.cu", "k"}, device->spec().arch, {{"k.cu", text}}), shape);
  }

  /// `body` starts on line 2, and finds the addresses of the buffers in %in and %out.
  Outcome run_ptx(const std::string& body, const LaunchShape& shape = {.block = {32, 1, 1}}) {
    return run({.entry = "k",
                .ptx = ".version 8.8 .target sm_80 .address_size 64 .entry k(.param .u64 in, .param .u64 out) { "
                       ".reg .b64 %in, %out, %rd<9>; .reg .b32 %r<9>; .reg .b16 %h<9>; .reg .pred %p<9>; "
                       "ld.param.u64 %in, [in]; ld.param.u64 %out, [out];\n" +
                       body + "\n}"},
               shape);
  }

  template <class T = uint32_t>
  std::vector<T> output(size_t count) const {
    std::vector<T> values(count);
    device->download(std::as_writable_bytes(std::span(values)), out);
    return values;
  }

  std::unique_ptr<Device> device;
  DeviceAddress in;
  DeviceAddress out;
};

}  // namespace fmha
