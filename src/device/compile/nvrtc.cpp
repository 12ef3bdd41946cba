#include "device/compile/nvrtc.hpp"

#include <nvrtc.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <utility>

#include "core/shared_library.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

std::vector<std::string> toolkit_folders() {
  std::vector<std::string> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"})
    if (const char* root = std::getenv(variable)) roots.emplace_back(root);
  roots.insert(roots.end(), {FMHA_CUDA_ROOT, "/usr/local/cuda"});

  std::vector<std::string> folders;
  for (const std::string& root : roots) folders.insert(folders.end(), {root + "/lib64", root + "/lib"});
  return folders;
}

SharedLibrary open_nvrtc() {
  if (auto library = SharedLibrary::open({"libnvrtc.so.13", "libnvrtc.so.12"}, toolkit_folders())) return *library;
  throw EnvironmentError(
      "NVRTC (libnvrtc.so.13 or .12) was not found: install the CUDA Toolkit or run scripts/setup.sh, "
      "and set CUDA_HOME if it is in an unusual place");
}

struct Nvrtc {
  SharedLibrary library = open_nvrtc();
#define FMHA_NVRTC_FUNCTION(name) decltype(::name)* name = library.function<decltype(::name)>(#name)
  FMHA_NVRTC_FUNCTION(nvrtcVersion);
  FMHA_NVRTC_FUNCTION(nvrtcGetErrorString);
  FMHA_NVRTC_FUNCTION(nvrtcCreateProgram);
  FMHA_NVRTC_FUNCTION(nvrtcDestroyProgram);
  FMHA_NVRTC_FUNCTION(nvrtcCompileProgram);
  FMHA_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetProgramLog);
  FMHA_NVRTC_FUNCTION(nvrtcGetPTXSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetPTX);
  FMHA_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetCUBIN);
#undef FMHA_NVRTC_FUNCTION
  std::pair<int, int> version;

  Nvrtc() {
    nvrtcVersion(&version.first, &version.second);
    // NVRTC asks the loader for this by name, which fails where its folder is not on the search path.
    const std::filesystem::path folder = std::filesystem::path(library.path()).parent_path();
    SharedLibrary::open({folder / fmt::format("libnvrtc-builtins.so.{}.{}", version.first, version.second)});
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw CompileError("NVRTC failed: {}", nvrtcGetErrorString(result));
  }

  std::string read(nvrtcProgram program, decltype(nvrtcGetPTXSize) get_size, decltype(nvrtcGetPTX) get) const {
    size_t size = 0;
    check(get_size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(program, bytes.data()));
    return bytes;
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

std::string without_terminator(std::string text) {
  while (text.ends_with('\0')) text.pop_back();
  return text;
}

}  // namespace

std::string nvrtc_version() { return fmt::format("{}.{}", nvrtc().version.first, nvrtc().version.second); }

std::string nvrtc_identity() {
  // NVRTC does not tell its patch level, but its size changes with it.
  std::error_code ignored;
  return fmt::format("{} {}", nvrtc_version(), std::filesystem::file_size(nvrtc().library.path(), ignored));
}

std::vector<std::string> nvrtc_options(const KernelSource& source, int arch) {
  std::vector<std::string> options{
      "--gpu-architecture=sm_" + arch_spec(arch).target(),
      "--std=c++20",
      "--device-as-default-execution-space",
      "--generate-line-info",
      "--ptxas-options=-v",
  };
  // NVRTC's own cache starts the driver, which breaks a later fork, and drops ptxas's report.
  if (nvrtc().version >= std::pair(12, 9)) options.emplace_back("--no-cache");
  for (const auto& [name, value] : source.defines) options.push_back(fmt::format("-D{}={}", name, value));
  if (const std::filesystem::path path = source.path; path.is_absolute()) {
    options.push_back("-I" + path.parent_path().string());
    const std::filesystem::path toolkit = std::filesystem::path(nvrtc().library.path()).parent_path().parent_path();
    for (const char* folder : {"include", "include/cccl"}) options.push_back("-I" + (toolkit / folder).string());
  }
  return options;
}

CompiledKernel run_nvrtc(const std::string& name, const std::string& text, const SourceFiles& headers,
                         const std::vector<std::string>& options) {
  const Nvrtc& api = nvrtc();
  std::vector<const char*> header_names, header_texts, option_texts;
  for (const auto& [path, contents] : headers) {
    if (path == name) continue;
    header_names.push_back(path.c_str());
    header_texts.push_back(contents.c_str());
  }
  option_texts.reserve(options.size());
  for (const std::string& option : options) option_texts.push_back(option.c_str());

  nvrtcProgram program = nullptr;
  api.check(api.nvrtcCreateProgram(&program, text.c_str(), name.c_str(), static_cast<int>(header_names.size()),
                                   header_texts.data(), header_names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(api.nvrtcDestroyProgram)> owner(&program, api.nvrtcDestroyProgram);
  const nvrtcResult result =
      api.nvrtcCompileProgram(program, static_cast<int>(option_texts.size()), option_texts.data());

  CompiledKernel kernel;
  kernel.log = without_terminator(api.read(program, api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result != NVRTC_SUCCESS)
    throw CompileError("{} does not compile:\n{}", name,
                       kernel.log.empty() ? api.nvrtcGetErrorString(result) : kernel.log.c_str());
  kernel.ptx = without_terminator(api.read(program, api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  // NVRTC puts the working directory before a relative name, but an embedded source is not there.
  if (std::error_code error; std::filesystem::path(name).is_relative())
    kernel.ptx = replace_all(kernel.ptx, '"' + (std::filesystem::current_path(error) / "").string(), "\"");
  kernel.cubin = api.read(program, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN);
  return kernel;
}

}  // namespace fmha
