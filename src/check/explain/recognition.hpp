#pragma once

#include <string>
#include <variant>

#include "check/explain/recording.hpp"
#include "check/explain/script_facts.hpp"
#include "check/explain/script_tensor.hpp"

namespace fmha::explaining {

/// Which of a script's tensors a launch took for Q, K and V. The tokens are the innermost dimension of their rows.
struct Recognised {
  std::vector<TensorView> q;  ///< side by side: a latent attention may keep Q and K in two parts each
  std::vector<TensorView> k;
  TensorView v;
  int64_t v_columns = 0;  ///< fewer than it has, if it is K
};

/// Looks for the operands of the MMAs among the tensors. Otherwise it gives a sentence that says why not.
std::variant<Recognised, std::string> recognise(const Recording& recording, const std::vector<ScriptTensor>& tensors,
                                                const TensorNames& names, sim::GlobalMemory& memory);

}  // namespace fmha::explaining
