#include "candidates/starters/starters.hpp"

#include <array>
#include <string>

#include "candidates/library/candidate.hpp"
#include "candidates/python/interpreter.hpp"

namespace fmha {

/// The folder templates/, as the build embeds it.
const EmbeddedFiles& embedded_templates();

std::span<const Starter> starters() {
  constexpr std::string_view kPythonCommands =
      "fmha-bench --kernel mine.py:attention                                 # on a GPU\n"
      "python3 mine.py && fmha-bench --kernel mine.json --device sim:sm100   # on the simulator";
  static constexpr std::array<Starter, 4> kStarters{{
      {"cuda", "fmha-bench --kernel mine.json"},
      {"library",
       "nvcc -arch=sm_80 -lineinfo -cudart shared -shared -Xcompiler -fPIC plugin.cu -o libmine.so\n"
       "fmha-bench --kernel libmine.so"},
      {"triton", kPythonCommands},
      {"cute", kPythonCommands},
  }};
  return kStarters;
}

EmbeddedFiles files_of(const Starter& starter) {
  EmbeddedFiles files;
  const std::string folder = std::string(starter.name) + "/";
  for (const auto& [path, text] : embedded_templates())
    if (path.starts_with(folder)) files[path.substr(folder.size())] = text;
  if (starter.name == "library") {
    files["mine.cu"] = embedded_templates().at("cuda/mine.cu");
    files.insert(embedded_include().begin(), embedded_include().end());
  }
  if (files.contains("mine.py"))
    for (const std::string& module : {std::string("__init__"), std::string("_manifest"), std::string(starter.name)})
      files.insert(*embedded_python().find("fmha_bench/" + module + ".py"));
  return files;
}

}  // namespace fmha
