#include "candidates/plugin/loading.hpp"

#include <dlfcn.h>

#include <algorithm>

#include "candidates/prepared.hpp"
#include "sim/simulated_device.hpp"
#include "standin/exec/runtime_folder.hpp"

namespace fmha {
namespace {

constexpr const char* kAttach = "fmhaAttachDevice";

bool is_loaded(std::string_view name) { return dlopen(std::string(name).c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

}  // namespace

SharedLibrary load_library(const std::string& path, int visibility) {
  if (dlopen(path.c_str(), RTLD_NOW | visibility) == nullptr) throw Error("cannot load a library: {}", dlerror());
  return SharedLibrary::open({path}).value();
}

void stand_in_for_cuda(sim::SimulatedDevice& simulator) {
  if (dlsym(RTLD_DEFAULT, kAttach) == nullptr) {
    if (std::ranges::any_of(exec::kStandInLibraries, is_loaded))
      throw Refusal("this process has loaded NVIDIA's own libraries: run it on the simulator without --in-process");
    const std::string folder = exec::runtime_folder();
    for (const std::string_view library : exec::kStandInLibraries)
      load_library(fmt::format("{}/{}", folder, library), RTLD_GLOBAL);
  }
  reinterpret_cast<void (*)(void*)>(dlsym(RTLD_DEFAULT, kAttach))(&simulator);
}

void stand_in_for_cuda() {
  static sim::SimulatedDevice simulator({.arch = kDefaultSimulatedArch});
  stand_in_for_cuda(simulator);
}

}  // namespace fmha
