#pragma once

#include <vector>

#include "config/expand.hpp"
#include "run/plugin.hpp"

namespace fmha {

/// The users' files and the adapters among the products' kernels, which from now on go by their names there.
/// No plug-in's code runs. Throws InputError, or EnvironmentError if Python is needed and missing.
Plugins take_plugins(std::vector<Product>& products, double load_timeout_s);

}  // namespace fmha
