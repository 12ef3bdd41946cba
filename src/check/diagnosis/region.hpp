#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "check/diagnosis/evidence.hpp"
#include "core/verdict.hpp"

namespace fmha {

/// What is known of one index along an axis of the output. A later state overrides an earlier one.
enum class Mark : uint8_t { kNotCompared, kRight, kWrong };

/// The wrong indices in words: "all rows", "rows 16-31 of every 64", "heads 1, 3".
std::string describe_axis(const std::vector<Mark>& marks, std::string_view noun, std::string_view plural);

/// Which elements are wrong, along each axis of the output.
std::string describe_region(const Evidence& evidence);

/// For a matrix of this size, with nothing compared yet.
ErrorMap empty_map(int64_t batch, int64_t head, int64_t rows, int64_t columns);
ErrorMap map_errors(const Evidence& evidence, int64_t batch, int64_t head);

}  // namespace fmha
