#include "compile/compiler.hpp"

#include <filesystem>
#include <sstream>

#include "compile/disk_cache.hpp"
#include "compile/nvrtc.hpp"
#include "compile/ptxas_report.hpp"
#include "core/file.hpp"

namespace fmha {
namespace {

/// Never cached, as it may include any file on the disk.
CompiledKernel compile_user_file(const KernelSource& source, int arch, const SourceFiles& files) {
  std::string contents = read_file(source.path);
  if (source.path.ends_with(".ptx")) return {.ptx = std::move(contents), .ptx_path = source.path};
  if (source.path.ends_with(".cubin")) return {.cubin = std::move(contents)};
  return run_nvrtc(source.path, contents, files, nvrtc_options(source, arch));
}

/// Adds a file and, in turn, each of `files` that one of its `#include` lines names.
void collect_includes(const SourceFiles::value_type& file, const SourceFiles& files, SourceFiles& used) {
  if (!used.insert(file).second) return;
  std::istringstream lines(file.second);
  for (std::string line; std::getline(lines, line);) {
    if (line.find("include") == std::string::npos) continue;
    const size_t begin = line.find_first_of("\"<") + 1;
    const auto included = files.find(line.substr(begin, line.find_first_of("\">", begin) - begin));
    if (included != files.end()) collect_includes(*included, files, used);
  }
}

CompiledKernel compile_embedded(const KernelSource& source, int arch, const SourceFiles& files) {
  const auto main_file = files.find(source.path);
  if (main_file == files.end()) throw CompileError("there is no built-in source {}", source.path);
  // The compiler sees only the files that the key covers.
  SourceFiles used;
  collect_includes(*main_file, files, used);
  const std::vector<std::string> options = nvrtc_options(source, arch);

  Digest digest;
  digest.add(nvrtc_identity()).add(source.path);
  for (const std::string& option : options) digest.add(option);
  for (const auto& [path, text] : used) digest.add(path).add(text);

  const std::optional<DiskCache> cache = DiskCache::of_user();
  if (cache)
    if (auto cached = cache->find(digest.hex())) return std::move(*cached);
  CompiledKernel kernel = run_nvrtc(source.path, main_file->second, used, options);
  if (cache) cache->store(digest.hex(), kernel);
  return kernel;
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
