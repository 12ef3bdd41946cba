#pragma once

#include <string>

namespace fmha::sim::ptx {

/// A symbol as its C++ or CuTe DSL source spells it, without namespaces, template arguments or parameters.
std::string source_name(const std::string& symbol);

}  // namespace fmha::sim::ptx
