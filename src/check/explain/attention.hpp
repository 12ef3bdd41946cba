#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/explain/lines.hpp"
#include "problem/problem.hpp"

namespace fmha {
class Checker;
}  // namespace fmha

namespace fmha::explaining {

/// What a kernel should compute. A query is a row of `q`, and a key is a row of `k` and of `v`. Rows go by batch entry,
/// then by head, then by token.
struct Attention {
  Problem problem;
  FloatMatrix q;
  FloatMatrix k;
  FloatMatrix v;
  double scale = 1;                         ///< of a product of stored values
  double scale_error = 0;                   ///< relative, where the scale was read off P
  std::optional<double> value_scale = 1;    ///< absent if any one factor will do
  bool knows_mask = true;                   ///< otherwise any query may see any key
  std::vector<std::vector<int32_t>> lists;  ///< sorted; for each batch entry and token, if the problem has any
  std::vector<float> sinks;

  /// From the inputs that the checker now has. A problem with a second cache must have no window.
  static Attention of(const Problem& given, const Checker& checker);

  /// Past its sequence's length.
  bool is_padding(int query) const;
  KeyRange keys_of_head(int query) const;
  /// All that `times_seen` can count.
  KeyRange keys_in_reach(int query) const { return knows_mask ? keys_of_head(query) : KeyRange{0, k.rows}; }
  int times_seen(int query, int key) const;
  bool is_last_of_sequence(int key) const;

  double product(int query, int key) const;
  double logit_of(double product) const;

  /// "query 3 of head 1". A problem with one head and one batch entry names neither.
  std::string query_name(int query) const;
  std::string key_name(int key) const;
  int token_of_key(int key) const { return static_cast<int>(key % problem.sk); }
};

/// One of the checker's tensors of [batch, tokens, heads, columns], with its rows in the order of `Attention`.
FloatMatrix rows_by_head(const Problem& problem, std::string_view name, std::span<const std::byte> bytes);

}  // namespace fmha::explaining
