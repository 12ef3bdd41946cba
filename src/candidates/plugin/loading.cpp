#include "candidates/plugin/loading.hpp"

#include <dlfcn.h>

#include "candidates/prepared.hpp"
#include "standin/exec/runtime_folder.hpp"

namespace fmha {
namespace {

constexpr const char* kAttach = "fmhaAttachDevice";

bool is_loaded(const char* name) { return dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr; }

}  // namespace

SharedLibrary load_library(const std::string& path, int visibility) {
  if (dlopen(path.c_str(), RTLD_NOW | visibility) == nullptr) throw Error("cannot load a library: {}", dlerror());
  return SharedLibrary::open({path}).value();
}

SharedLibrary load_stand_in() {
  return load_library(fmt::format("{}/{}", exec::runtime_folder(), exec::kRuntimeLibrary), RTLD_GLOBAL);
}

bool is_stand_in_loaded() { return dlsym(RTLD_DEFAULT, kAttach) != nullptr; }

void stand_in_for_cuda(sim::SimulatedDevice& simulator) {
  if (!is_stand_in_loaded() && (is_loaded("libcudart.so.13") || is_loaded("libcudart.so.12")))
    throw Refusal("on the simulator it cannot run beside PyTorch: run it alone");
  load_stand_in().function<void(sim::SimulatedDevice*)>(kAttach)(&simulator);
}

}  // namespace fmha
