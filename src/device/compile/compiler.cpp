#include "device/compile/compiler.hpp"

#include <filesystem>

#include "core/file.hpp"
#include "device/compile/disk_cache.hpp"
#include "device/compile/includes.hpp"
#include "device/compile/nvrtc.hpp"
#include "device/compile/ptxas_report.hpp"

namespace fmha {
namespace {

CompiledKernel compile_text(const KernelSource& source, const std::string& text, int arch, const Includes& includes) {
  const std::vector<std::string> options = nvrtc_options(source, arch);
  Digest digest;
  digest.add(nvrtc_identity()).add(source.path).add(text);
  for (const std::string& option : options) digest.add(option);
  for (const SourceFiles* files : {&includes.built_in, &includes.on_disk})
    for (const auto& [path, contents] : *files) digest.add(path).add(contents);

  const std::optional<DiskCache> cache = includes.are_all_known ? DiskCache::of_user() : std::nullopt;
  if (cache)
    if (auto cached = cache->find(digest.hex())) return std::move(*cached);
  CompiledKernel kernel = run_nvrtc(source.path, text, includes.built_in, options);
  if (cache) cache->store(digest.hex(), kernel);
  return kernel;
}

CompiledKernel compile_user_file(const KernelSource& source, int arch, const SourceFiles& files) {
  std::string contents = read_file(source.path);
  if (source.path.ends_with(".ptx")) return {.ptx = std::move(contents), .ptx_path = source.path};
  if (source.path.ends_with(".cubin")) return {.cubin = std::move(contents)};
  return compile_text(source, contents, arch, includes_of(source.path, contents, files));
}

CompiledKernel compile_embedded(const KernelSource& source, int arch, const SourceFiles& files) {
  const auto main_file = files.find(source.path);
  if (main_file == files.end()) throw CompileError("there is no built-in source {}", source.path);
  return compile_text(source, main_file->second, arch, includes_of(source.path, main_file->second, files));
}

}  // namespace

CompiledKernel compile(const KernelSource& source, int arch, const SourceFiles& files) {
  CompiledKernel kernel = std::filesystem::path(source.path).is_absolute() ? compile_user_file(source, arch, files)
                                                                           : compile_embedded(source, arch, files);
  kernel.entry = source.entry;
  kernel.counters = resource_counters(kernel.log, source.entry);
  return kernel;
}

}  // namespace fmha
