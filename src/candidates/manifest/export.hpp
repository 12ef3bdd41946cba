#pragma once

#include <string>

#include "device/compile/compiler.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// A built-in kernel's plan for one problem as a user's own files, by relative path: NAME.json, its sources with all
/// that they include, and their PTX. Throws CompileError.
SourceFiles exported_files(const std::string& name, const Plan& plan, const Problem& problem, int arch);

}  // namespace fmha
