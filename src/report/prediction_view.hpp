#pragma once

#include <string>
#include <vector>

#include "report/wording.hpp"

namespace fmha {

/// A line for each timing model that these results used, with its known error.
std::vector<std::string> prediction_labels(const std::vector<Result>& results);

/// Why a call takes its time: the units' shares, the waits and the bank conflicts. Nothing is escaped.
std::vector<std::string> prediction_lines(const Prediction& prediction, const SourceLookup& source = {});

/// An SVG picture, or nothing if the timeline is empty.
std::string timeline_html(const Timeline& timeline);

}  // namespace fmha
