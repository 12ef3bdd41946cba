#pragma once

#include <optional>
#include <vector>

#include "check/explain/script_facts.hpp"
#include "cli/command.hpp"
#include "results/record.hpp"

namespace fmha {

/// `exec --explain`, and the flags that say what a script's tensors cannot.
Flags explain_flags();

/// Absent without --explain. Throws InputError.
std::optional<explaining::ScriptFacts> script_facts(const Arguments& arguments);

/// Suggests --explain after a failure, or says that it had nothing to follow. Throws InputError if no launch had the
/// tensors that were named.
void remark_on_explanations(const std::vector<Result>& results, const std::optional<explaining::ScriptFacts>& facts);

}  // namespace fmha
