#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "problem/problem.hpp"

namespace fmha::explaining {

/// The variable of each of "q", "k", "v" and "o" that the user has named.
using TensorNames = std::map<std::string, std::string>;

/// Reads `q=query,k=key`. Throws InputError.
TensorNames parse_tensor_names(std::string_view text);
std::string text_of(const TensorNames& names);

/// What the user has said of a script's attention. The rest is read off the kernel.
struct ScriptFacts {
  TensorNames tensors;
  std::optional<double> scale;
  std::optional<double> softcap;
  std::optional<Mask> mask;
  std::optional<int64_t> window;
};

}  // namespace fmha::explaining
