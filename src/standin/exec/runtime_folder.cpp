#include "standin/exec/runtime_folder.hpp"

#include <filesystem>

#include "core/error.hpp"

namespace fmha::exec {

std::optional<std::string> find_runtime_folder() {
  namespace fs = std::filesystem;
  const fs::path own = fs::read_symlink("/proc/self/exe").parent_path();
  for (const fs::path& folder : {own / "cudart", own.parent_path() / "lib/fmha-bench/cudart"})
    if (fs::exists(folder / kStandInLibraries.back())) return folder;
  return std::nullopt;
}

std::string runtime_folder() {
  if (std::optional<std::string> folder = find_runtime_folder()) return std::move(*folder);
  throw EnvironmentError(
      "to run host code on the simulator, the folder cudart/ of the build must lie beside the program: "
      "build all targets, or use `cmake --install`");
}

}  // namespace fmha::exec
