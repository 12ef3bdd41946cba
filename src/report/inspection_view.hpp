#pragma once

#include <string>
#include <vector>

#include "report/wording.hpp"

namespace fmha {

/// The results whose inspection is worth showing: those with a record or, if none has one, those that came nearest.
std::vector<const Result*> inspected_results(const std::vector<Result>& results);

/// The short view, for a terminal.
std::vector<std::string> inspection_lines(const Inspection& inspection, const SourceLookup& source = {});

/// All of it, with heat maps that page/inspection.js draws.
std::string inspection_html(const Inspection& inspection);

}  // namespace fmha
