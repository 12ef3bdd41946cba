#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "candidates/candidate.hpp"

namespace fmha {

/// A Python function, built in, that wraps another project's kernel.
struct Adapter {
  std::string_view name;
  std::string_view function;  ///< "module:function", in fmha_bench.adapters
  std::string_view summary;
  bool compiles_to_ptx = false;  ///< so that it can run on the simulator
};

std::span<const Adapter> adapters();

/// These throw EnvironmentError if there is no Python to load.
std::shared_ptr<const Candidate> python_candidate(std::string request, const std::string& path,
                                                  const std::string& function, double load_timeout_s);
std::shared_ptr<const Candidate> python_candidate(const Adapter& adapter, double load_timeout_s);

}  // namespace fmha
