#include "device/compile/nvrtc_library.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <mutex>

#include "core/error.hpp"
#include "core/text.hpp"
#include "device/arch.hpp"
#include "device/nvidia_wheels.hpp"

namespace fmha {
namespace {

struct Installed {
  SharedLibrary library;
  CudaVersion version;
};

const char* chosen_by_user() {
  const char* path = std::getenv("FMHA_NVRTC");
  return path != nullptr && *path != '\0' ? path : nullptr;
}

std::vector<std::string> paths_to_try() {
  if (const char* path = chosen_by_user()) return {path};
  std::vector<std::string> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char* root = std::getenv(variable); root != nullptr && *root != '\0') roots.emplace_back(root);
  std::error_code ignored;
  const std::filesystem::path prefix =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
  for (const char* wheel : {"cu13", "cuda_nvrtc"})  // CUDA 12 has a folder for each wheel
    std::ranges::move(nvidia_wheel_folders(wheel), std::back_inserter(roots));
  roots.insert(roots.end(), {prefix / "lib/fmha-bench", FMHA_CUDA_ROOT, "/usr/local/cuda"});

  std::vector<std::string> folders;
  for (const std::string& root : roots) folders.insert(folders.end(), {root + "/lib64/", root + "/lib/"});
  folders.emplace_back();  // the loader's own search
  std::vector<std::string> paths;
  for (const std::string& folder : folders)
    paths.insert(paths.end(), {folder + "libnvrtc.so.13", folder + "libnvrtc.so.12"});
  return paths;
}

std::vector<Installed> find_installed() {
  std::vector<Installed> found;
  for (const std::string& path : paths_to_try()) {
    const std::optional<SharedLibrary> library = SharedLibrary::open({path});
    if (!library ||
        std::ranges::any_of(found, [&](const Installed& known) { return known.library.handle() == library->handle(); }))
      continue;
    CudaVersion version;
    library->function<decltype(nvrtcVersion)>("nvrtcVersion")(&version.major, &version.minor);
    found.push_back({*library, version});
  }
  return found;
}

[[noreturn]] void refuse(const ArchSpec& arch, const std::vector<Installed>& too_old) {
  if (too_old.empty() && chosen_by_user() != nullptr)
    throw EnvironmentError("FMHA_NVRTC is {}, which cannot be loaded: give the path of a libnvrtc.so",
                           shell_quote(chosen_by_user()));
  if (too_old.empty() && std::getenv(kNvidiaWheelsVariable) != nullptr)
    throw EnvironmentError(
        "NVRTC (libnvrtc.so.13 or .12) was not found: run `pip install 'nvidia-cuda-nvrtc>=13,<14'` in the "
        "environment that has fmha-bench");
  if (too_old.empty())
    throw EnvironmentError(
        "NVRTC (libnvrtc.so.13 or .12) was not found: install the CUDA Toolkit or run scripts/setup.sh, "
        "and set CUDA_HOME if it is in an unusual place");
  const Installed& newest = *std::ranges::max_element(too_old, {}, &Installed::version);
  throw EnvironmentError(
      "NVRTC {} ({}) is too old{}: install CUDA {} or later, and point CUDA_HOME or FMHA_NVRTC at it",
      newest.version.text(), newest.library.path(),
      newest.version < kMinCuda ? "" : fmt::format(" for sm_{}", arch.number), arch.min_cuda.text());
}

/// The simulator needs no driver, so one that does not fit is no error here. A GPU says so when it loads the kernel.
Installed preferred(const std::vector<Installed>& usable) {
  const auto is_older = [&](const Installed& other) { return other.version.major < usable.front().version.major; };
  const std::optional<SharedLibrary> driver =
      std::ranges::any_of(usable, is_older) ? SharedLibrary::open({kDriverLibrary}) : std::nullopt;
  if (driver)
    for (const Installed& each : usable)
      if (driver_runs(each.version, driver_cuda_version(*driver))) return each;
  return usable.front();
}

Nvrtc choose(const ArchSpec& arch) {
  const std::vector<Installed> installed = find_installed();
  std::vector<Installed> usable = installed;
  std::erase_if(usable, [&](const Installed& each) { return each.version < arch.min_cuda; });
  if (usable.empty()) refuse(arch, installed);
  const auto [library, version] = preferred(usable);
  // NVRTC asks the loader for this by name, which fails where its folder is not on the search path.
  SharedLibrary::open(
      {std::filesystem::path(library.path()).replace_filename("libnvrtc-builtins.so." + version.text())});
  return {library, version};
}

}  // namespace

const Nvrtc& nvrtc_for(int arch) {
  static std::mutex mutex;
  static std::map<int, Nvrtc> chosen;
  const std::scoped_lock lock(mutex);
  if (const auto known = chosen.find(arch); known != chosen.end()) return known->second;
  return chosen.emplace(arch, choose(arch_spec(arch))).first->second;
}

}  // namespace fmha
