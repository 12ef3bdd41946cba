// Every process under `fmha-bench exec` loads this library first. Doing this here, and not once in `exec`, also reaches
// a Python whose parent has given it a PYTHONPATH of its own.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "core/text.hpp"
#include "standin/exec/handover.hpp"
#include "standin/exec/runtime_folder.hpp"

namespace fmha::driver {
namespace {

__attribute__((constructor)) void put_hooks_on_python_path() {
  Dl_info library{};
  if (!exec::Handover::is_in_environment() || dladdr(reinterpret_cast<void*>(put_hooks_on_python_path), &library) == 0)
    return;
  const std::string hooks = std::filesystem::path(library.dli_fname).parent_path() / exec::kPythonHooks;
  const char* old = std::getenv("PYTHONPATH");
  std::vector<std::string> folders = old != nullptr && *old != '\0' ? split(old, ':') : std::vector<std::string>{};
  std::erase(folders, hooks);
  folders.insert(folders.begin(), hooks);
  setenv("PYTHONPATH", join(folders, ":").c_str(), /*overwrite*/ 1);
}

}  // namespace
}  // namespace fmha::driver
