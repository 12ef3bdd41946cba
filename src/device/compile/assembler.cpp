#include "device/compile/assembler.hpp"

#include <algorithm>

#include "core/digest.hpp"
#include "core/text.hpp"
#include "device/compile/compiler.hpp"
#include "device/compile/kernel_cache.hpp"
#include "device/compile/nvrtc.hpp"

namespace fmha {
namespace {

/// NVRTC writes a header of its own. The lines keep their numbers.
std::string without_header(const std::string& ptx) {
  std::vector<std::string> lines = split(ptx.substr(0, ptx.find('\0')), '\n');  // a fat binary pads it with zeros
  for (std::string& line : lines)
    for (const char* directive : {".version", ".target", ".address_size"})
      if (trim(line).starts_with(directive)) line.clear();
  return join(lines, "\n");
}

}  // namespace

/// NVRTC takes no PTX, and nvJitLink assembles for separate compilation, where ptxas ignores `setmaxnreg`. So the
/// module goes to NVRTC's ptxas as inline assembly, which closes the kernel around it and opens another.
AssembledKernel assemble(const std::string& ptx, std::string_view entry, int arch) {
  constexpr size_t kLongestDelimiter = 16;
  const std::string key =
      Digest().add("assembled").add(nvrtc_identity(arch)).add(arch_spec(arch).target()).add(entry).add(ptx).hex();
  const std::string mark = key.substr(0, kLongestDelimiter);
  std::optional<CompiledKernel> kernel = find_cached(key);
  if (!kernel) {
    NvrtcInput input{.arch = arch,
                     .name = "module.cu",
                     .text = fmt::format(R"cuda(__global__ void before_{0}() {{ asm volatile(R"{0}(}} /*{0}*/ {1}
.entry after_{0}() {{){0}"); }})cuda",
                                         mark, without_header(ptx)),
                     .options = nvrtc_options({}, arch)};
    std::erase(input.options, "--generate-line-info");  // its .file would clash with the module's
    input.options.insert(input.options.end(),
                         {"--ptxas-options=-lineinfo", fmt::format("--ptxas-options=--entry={}", entry)});
    kernel = run_nvrtc(input);
    kernel->ptx.resize(std::min(kernel->ptx.size(), kernel->ptx.find("/*" + mark)));
    store_cached(key, *kernel);
  }
  return {std::move(kernel->cubin), static_cast<int>(std::ranges::count(kernel->ptx, '\n'))};
}

}  // namespace fmha
