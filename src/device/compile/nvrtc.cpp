#include "device/compile/nvrtc.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "core/file.hpp"
#include "core/text.hpp"
#include "core/unicode.hpp"
#include "device/compile/nvrtc_library.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

class Program {
 public:
  Program(const Nvrtc& api, const std::string& name, const std::string& text, const SourceFiles& headers) : api_(api) {
    std::vector<const char*> names, texts;
    for (const auto& [path, contents] : headers) {
      names.push_back(path.c_str());
      texts.push_back(contents.c_str());
    }
    check(api.nvrtcCreateProgram(&handle_, text.c_str(), name.c_str(), static_cast<int>(names.size()), texts.data(),
                                 names.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { api_.nvrtcDestroyProgram(&handle_); }

  nvrtcResult compile(const std::vector<std::string>& options) {
    std::vector<const char*> texts(options.size());
    std::ranges::transform(options, texts.begin(), [](const std::string& option) { return option.c_str(); });
    return api_.nvrtcCompileProgram(handle_, static_cast<int>(texts.size()), texts.data());
  }

  std::string log() const { return text_of(read(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog)); }
  std::string ptx() const { return text_of(read(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX)); }
  std::string cubin() const { return read(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN); }

 private:
  static std::string text_of(std::string bytes) {
    while (bytes.ends_with('\0')) bytes.pop_back();
    return bytes;
  }

  void check(nvrtcResult result) const {
    if (result != NVRTC_SUCCESS) throw CompileError("NVRTC failed: {}", api_.nvrtcGetErrorString(result));
  }

  std::string read(decltype(nvrtcGetPTXSize) get_size, decltype(nvrtcGetPTX) get) const {
    size_t size = 0;
    check(get_size(handle_, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(get(handle_, bytes.data()));
    return bytes;
  }

  const Nvrtc& api_;
  nvrtcProgram handle_ = nullptr;
};

/// NVRTC puts the working directory before the name of a source in memory, which has to be taken off again. Where the
/// PTX would spell that directory with escapes (and ptxas cannot read an escaped quote), a made-up one takes its place.
class MemoryFolder {
 public:
  MemoryFolder() {
    std::error_code ignored;
    const std::string working = fs::current_path(ignored) / "";
    if (std::ranges::all_of(working, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }))
      path_ = working;
  }

  bool is_made_up() const { return path_ == kMadeUp; }
  std::string text_of(const std::string& name, const std::string& bytes) const {
    if (!is_made_up() || name.starts_with('/')) return to_utf8(bytes);
    return fmt::format("#line 1 \"{}{}\"\n{}", kMadeUp, name, to_utf8(bytes));
  }
  std::string strip_from_ptx(const std::string& ptx) const { return replace_all(ptx, '"' + path_, "\""); }
  static std::string strip_from_log(const std::string& log) { return replace_all(log, kMadeUp, ""); }

 private:
  static constexpr std::string_view kMadeUp = "/fmha-bench-sources/";
  std::string path_{kMadeUp};
};

}  // namespace

std::string nvrtc_version(int arch) { return nvrtc_for(arch).version.text(); }

std::string nvrtc_identity(int arch) {
  // NVRTC does not tell its patch level, but its size changes with it.
  std::error_code ignored;
  return fmt::format("{} {}", nvrtc_version(arch), fs::file_size(nvrtc_for(arch).library.path(), ignored));
}

fs::path toolkit_headers(int arch) {
  return fs::path(nvrtc_for(arch).library.path()).parent_path().parent_path() / "include";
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
  if (nvrtc_for(arch).version >= CudaVersion{12, 9}) options.emplace_back("--no-cache");
  for (const auto& [name, value] : source.defines) options.push_back(fmt::format("-D{}={}", name, value));
  if (const fs::path path = source.path; path.is_absolute())
    for (const fs::path& folder : {path.parent_path(), toolkit_headers(arch), toolkit_headers(arch) / "cccl"})
      options.push_back("-I" + folder.string());
  return options;
}

CompiledKernel run_nvrtc(const NvrtcInput& input) {
  const Nvrtc& api = nvrtc_for(input.arch);
  const MemoryFolder folder;
  SourceFiles headers;
  for (const auto& [name, contents] : input.headers)
    if (name != input.name) headers[name] = folder.text_of(name, contents);

  Program program(api, input.name, folder.text_of(input.name, input.text), headers);
  const nvrtcResult result = program.compile(input.options);
  CompiledKernel kernel{.log = printable_lines(MemoryFolder::strip_from_log(program.log()))};
  if (result != NVRTC_SUCCESS)
    throw CompileError("{} does not compile:\n{}", printable(input.name),
                       kernel.log.empty() ? api.nvrtcGetErrorString(result) : kernel.log.c_str());
  kernel.ptx =
      input.name.starts_with('/') && !folder.is_made_up() ? program.ptx() : folder.strip_from_ptx(program.ptx());
  kernel.cubin = program.cubin();
  return kernel;
}

CompiledKernel run_nvrtc(NvrtcInput input, std::vector<std::string>& headers_read) {
  const FileDescriptor trace(memfd_create("includes", MFD_CLOEXEC));
  if (!trace) throw EnvironmentError("cannot make a file for the compiler's list of headers: {}", last_system_error());
  const std::string path = fmt::format("/proc/self/fd/{}", trace.get());
  // Options of the C++ front end. Its diagnostics still go to the log.
  input.options.insert(input.options.end(), {"-Xcudafe=--trace_includes", "-Xcudafe=--error_output=" + path});
  CompiledKernel kernel = run_nvrtc(input);
  headers_read = split(read_file(path), '\n');
  std::erase(headers_read, "");
  return kernel;
}

}  // namespace fmha
