#pragma once

#include <string>
#include <vector>

#include "device/compile/compiler.hpp"
#include "results/case.hpp"

namespace fmha {

/// The built-in sources, with those of this folder in their place. Throws InputError.
SourceFiles edited_sources(const std::string& folder);

/// Each distinct source that the groups will launch.
std::vector<KernelSource> sources_of(const std::vector<CaseGroup>& groups);

/// Fills the kernel cache on all cores, before any GPU is taken. A source that does not compile is left for its
/// cases to report.
void precompile(const std::vector<KernelSource>& sources, int arch, const SourceFiles& files);

}  // namespace fmha
