#include "device/compile/compiler.hpp"

#include <algorithm>
#include <filesystem>
#include <optional>

#include "core/digest.hpp"
#include "core/file.hpp"
#include "core/unicode.hpp"
#include "device/compile/includes.hpp"
#include "device/compile/kernel_cache.hpp"
#include "device/compile/nvrtc.hpp"
#include "device/compile/nvrtc_library.hpp"
#include "device/compile/plain_copy.hpp"
#include "device/compile/ptxas_report.hpp"

namespace fmha {
namespace {

namespace fs = std::filesystem;

Digest digest_of(const NvrtcInput& input, const Includes& includes) {
  Digest digest;
  digest.add(nvrtc_identity(input.arch)).add(input.name).add(input.text);
  for (const std::string& option : input.options) digest.add(option);
  for (const SourceFiles* files : {&includes.built_in, &includes.on_disk})
    for (const auto& [path, contents] : *files) digest.add(path).add(contents);
  return digest;
}

/// Whether the cache key covers every file that the compiler read, as that file is now.
bool covers(const Includes& includes, const std::vector<std::string>& headers_read, int arch) {
  const std::string toolkit = (toolkit_headers(arch) / "").lexically_normal();
  const auto is_covered = [&](const fs::path& header) {
    const std::string path = header.lexically_normal();
    if (header.is_relative() || path.starts_with(toolkit)) return true;
    const auto known = includes.on_disk.find(path);
    return known != includes.on_disk.end() && known->second == read_file(header);
  };
  // NVRTC always reads a header of its own, so an empty list means that it did not tell.
  return !headers_read.empty() && std::ranges::all_of(headers_read, is_covered);
}

CompiledKernel run_on_user_files(NvrtcInput input, const Includes& includes, std::vector<std::string>& headers_read) {
  SourceFiles files = includes.on_disk;
  files[input.name] = input.text;
  if (!PlainCopy::is_needed(files)) return run_nvrtc(std::move(input), headers_read);

  const PlainCopy copy(files);
  input.name = copy.path_of(input.name);
  input.options.insert(input.options.begin(), "-I" + fs::path(input.name).parent_path().string());
  try {
    CompiledKernel kernel = run_nvrtc(std::move(input), headers_read);
    kernel.ptx = copy.with_original_paths(kernel.ptx, "\\042");
    kernel.log = copy.with_original_paths(kernel.log);
    for (std::string& header : headers_read) header = copy.with_original_paths(header);
    return kernel;
  } catch (const CompileError& error) {
    throw CompileError("{}", copy.with_original_paths(error.what()));
  }
}

CompiledKernel compile_text(const KernelSource& source, const std::string& text, int arch, const SourceFiles& files) {
  const bool is_users = fs::path(source.path).is_absolute();
  const Includes includes = includes_of(source.path, text, files);
  const NvrtcInput input{arch, source.path, text, includes.built_in, nvrtc_options(source, arch)};
  Digest digest = digest_of(input, includes);
  if (is_users) digest.add("headers confirmed");  // release 0.1.0 stored entries without that check

  std::optional<CompiledKernel> kernel = includes.are_all_known ? find_cached(digest.hex()) : std::nullopt;
  if (!kernel) {
    std::vector<std::string> headers_read;
    kernel = is_users ? run_on_user_files(input, includes, headers_read) : run_nvrtc(input);
    if (includes.are_all_known && (!is_users || covers(includes, headers_read, arch)))
      store_cached(digest.hex(), *kernel);
  }
  kernel->compiled_by = nvrtc_for(arch).version;
  return std::move(*kernel);
}

CompiledKernel compile_user_file(const KernelSource& source, int arch, const SourceFiles& files) {
  std::string contents = read_file(source.path);
  if (source.path.ends_with(".ptx")) return {.ptx = to_utf8(contents), .ptx_path = source.path};
  if (source.path.ends_with(".cubin")) return {.cubin = std::move(contents)};
  return compile_text(source, contents, arch, files);
}

CompiledKernel compile_embedded(const KernelSource& source, int arch, const SourceFiles& files) {
  const auto main_file = files.find(source.path);
  if (main_file == files.end()) throw CompileError("there is no built-in source {}", source.path);
  return compile_text(source, main_file->second, arch, files);
}

}  // namespace

CompiledKernel compile(const KernelSource& source, int arch, const SourceFiles& files) {
  CompiledKernel kernel = fs::path(source.path).is_absolute() ? compile_user_file(source, arch, files)
                                                              : compile_embedded(source, arch, files);
  kernel.entry = source.entry;
  kernel.counters = resource_counters(kernel.log, source.entry);
  return kernel;
}

}  // namespace fmha
