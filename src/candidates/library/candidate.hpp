#pragma once

#include <memory>
#include <string>

#include "candidates/candidate.hpp"
#include "core/embedded.hpp"

namespace fmha {

/// The folder include/, as the build embeds it.
const EmbeddedFiles& embedded_include();

/// A shared library with the interface of include/fmha_bench.h. Only workers load it.
std::shared_ptr<const Candidate> library_candidate(std::string request, const std::string& path, double load_timeout_s);

}  // namespace fmha
