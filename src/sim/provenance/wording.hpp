#pragma once

#include <cstdint>
#include <string>

#include "sim/machine/program.hpp"

namespace fmha::sim {

/// "gemm.cu:80"
inline std::string line_text(const Program& program, uint32_t pc) {
  const ptx::SourceLine source = program.line_of(pc);
  return fmt::format("{}:{}", source.file.substr(source.file.find_last_of('/') + 1), source.line);
}

inline bool on_one_line(const Program& program, uint32_t a, uint32_t b) {
  const ptx::SourceLine first = program.line_of(a);
  const ptx::SourceLine second = program.line_of(b);
  return first.line == second.line && first.file == second.file;
}

/// "tcgen05.st" for "tcgen05.st.sync.aligned.32x32b.x32.b32", and "TMA" for a tensor copy.
inline std::string short_name(const Instruction& instruction) {
  const std::string& name = instruction.mnemonic;
  if (name.find("bulk.tensor") != std::string::npos) return "TMA";
  if (name.find("async.bulk") != std::string::npos) return "cp.async.bulk";
  const bool has_family = name.starts_with("tcgen05.") || name.starts_with("cp.");
  return name.substr(0, name.find('.', has_family ? name.find('.') + 1 : 0));
}

/// "the tcgen05.st at gemm.cu:80"
inline std::string mention(const Program& program, uint32_t pc) {
  const std::string name = short_name(program.instructions[pc]);
  return fmt::format("the {} at {}", name == "TMA" ? "TMA copy" : name, line_text(program, pc));
}

}  // namespace fmha::sim
