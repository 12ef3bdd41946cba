#include "sweep/sources.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/console.hpp"
#include "core/file.hpp"
#include "core/parallel.hpp"

namespace fmha {

SourceFiles edited_sources(const std::string& folder) {
  namespace fs = std::filesystem;
  SourceFiles sources;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, failure))
    if (const fs::path type = entry.path().extension(); type == ".cu" || type == ".cuh" || type == ".hpp")
      sources[entry.path().lexically_relative(folder)] = read_file(entry.path());
  if (failure) throw InputError("cannot read {}: {}", folder, failure.message());
  if (std::ranges::none_of(sources, [](const auto& file) { return embedded_sources().contains(file.first); }))
    throw InputError(
        "{} replaces no built-in source: it must be laid out as kernels/ is, with files such as sm90/prefill.cu",
        folder);
  for (const auto& [path, text] : embedded_sources())
    if (sources.emplace(path, text).first->second != text && path.starts_with("abi/"))
      note(fmt::format(
          "--kernel-dir: {} is not the one that this program was built with, and it plans launches by its own", path));
  return sources;
}

std::vector<KernelSource> sources_of(const std::vector<CaseGroup>& groups) {
  std::set<KernelSource> sources;
  for (const CaseGroup& group : groups)
    for (const Case& one : group)
      for (const auto& source : one.sources) sources.insert(*source);
  return {sources.begin(), sources.end()};
}

void precompile(const std::vector<KernelSource>& sources, int arch, const SourceFiles& files) {
  Progress progress("compiling", std::ssize(sources), static_cast<double>(sources.size()));
  parallel_for(std::ssize(sources), [&](int64_t i) {
    try {
      compile(sources[i], arch, files);
      progress.advance(1);
    } catch (const CompileError&) {
      progress.advance(1, true);
    }
  });
}

}  // namespace fmha
