#pragma once

#include <memory>
#include <string>

#include "run/plugin.hpp"

namespace fmha {

/// A shared library with the interface of include/fmha_bench.h. Only workers load it.
std::shared_ptr<const Plugin> library_plugin(std::string request, const std::string& path, double load_timeout_s);

}  // namespace fmha
