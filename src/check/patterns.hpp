#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "check/tensors.hpp"
#include "core/random.hpp"

namespace fmha {

/// Inputs that are aimed at a kind of fault. All but the classic ones start from N(0,1).
enum class Pattern : uint8_t { kGauss, kRising, kFalling, kOffset, kNeedles, kComb, kCliff, kClassic };

/// The keys in a block of the comb. Block b shows in column b % hdv.
inline constexpr int64_t kCombBlockKeys = 64;

std::string_view name_of(Pattern pattern);
/// One line: what the data is, and what it finds.
std::string_view summary_of(Pattern pattern);
std::vector<std::string> pattern_names();
/// No names give all but the classic inputs. Throws InputError for an unknown one.
std::vector<Pattern> patterns_named(const std::vector<std::string>& names);

/// Different data for every head and batch entry.
void fill_pattern(Pattern pattern, const Problem& problem, const Random& random, Inputs& inputs);

/// A query that needles are placed for. It looks along one column of K.
struct Seeker {
  int64_t batch;
  KeyRange keys;
  int64_t axis;
};

/// The parts of `fill_pattern`, for tensors of any number of queries and heads. Token t of `q` looks along axis t % hd.
void fill_queries(Pattern pattern, const Problem& problem, const Random& random, Tensor& q);
void fill_keys(Pattern pattern, const Problem& problem, const Random& random, std::span<const Seeker> seekers,
               Inputs& inputs);
void fill_sinks(Pattern pattern, const Problem& problem, const Random& random, Tensor& sinks);

/// Whether some rows of the inputs must have no effect: keys that no query sees, and a ragged batch's padding.
bool has_unused_rows(const Problem& problem);
/// Writes NaN over them.
void poison_unused_rows(const Problem& problem, Inputs& inputs);

}  // namespace fmha
