#include "standin/exec/runtime_folder.hpp"

#include <filesystem>

#include "core/error.hpp"

namespace fmha::exec {

std::string runtime_folder() {
  namespace fs = std::filesystem;
  const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& folder : {own / "cudart", own.parent_path() / "lib/fmha-bench/cudart"})
    if (fs::exists(folder / kRuntimeLibrary)) return folder;
  throw EnvironmentError(
      "to run host code on the simulator, the folder cudart/ of the build must lie beside the program: "
      "build all targets, or use `cmake --install`");
}

}  // namespace fmha::exec
