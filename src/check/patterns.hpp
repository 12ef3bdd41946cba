#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "check/tensors.hpp"
#include "core/random.hpp"

namespace fmha {

/// Inputs that are aimed at a kind of fault. All but the classic and the flat ones start from N(0,1).
enum class Pattern : uint8_t { kGauss, kRising, kFalling, kOffset, kNeedles, kComb, kCliff, kClassic, kFlat, kHuge };

/// The keys in a tile of the comb. Tile b shows in column b % hdv.
inline constexpr int64_t kCombTileKeys = 64;
/// The one key of a tile that the comb's queries look at.
int64_t tooth_of_tile(const Problem& problem, int64_t tile);

std::string_view name_of(Pattern pattern);
/// One line: what the data is, and what it finds.
std::string_view summary_of(Pattern pattern);
std::vector<std::string> pattern_names();
/// No names give all but the classic and the flat inputs. Throws InputError for an unknown one.
std::vector<Pattern> patterns_named(const std::vector<std::string>& names);

/// Those of them that can show a fault on this problem. A pattern that was named always runs, unless all were.
std::vector<Pattern> patterns_for(const Problem& problem, const std::vector<std::string>& names);

/// The scales that go with every pattern: for fp8 they all differ, and each is far from a power of two.
Scales pattern_scales(const Problem& problem);

/// Different data for every head and batch entry.
void fill_pattern(Pattern pattern, const Problem& problem, const Random& random, Inputs& inputs);

/// A query that needles are placed for. It looks along one column of K.
struct Seeker {
  int64_t batch;
  KeyRange keys;
  int64_t axis;
  std::span<const int32_t> list = {};
};

/// The parts of `fill_pattern`, for tensors of any number of queries and heads. Token t of `q` looks along axis t % hd.
void fill_queries(Pattern pattern, const Problem& problem, const Random& random, Tensor& q);
void fill_keys(Pattern pattern, const Problem& problem, const Random& random, std::span<const Seeker> seekers,
               Inputs& inputs);
void fill_sinks(Pattern pattern, const Problem& problem, const Random& random, Tensor& sinks);

/// Where V is a part of K, copies that part.
void share_values(const Problem& problem, Inputs& inputs);

}  // namespace fmha
