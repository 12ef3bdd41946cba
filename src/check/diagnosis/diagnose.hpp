#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "check/diagnosis/evidence.hpp"
#include "core/verdict.hpp"

namespace fmha {

/// Says where a failed comparison is wrong and what it is consistent with, if that improves on `diagnosis`: a fault
/// that is faint on one pattern may be plain on the next. The tuning's "tile_n" and "splits", if any, are clues.
void improve_diagnosis(std::optional<Diagnosis>& diagnosis, const Evidence& evidence, const Comparison& comparison,
                       const std::map<std::string, int64_t>& tuning);

}  // namespace fmha
