#include "check/explain/scores.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <ranges>

#include "check/explain/misread.hpp"
#include "check/explain/phrases.hpp"

namespace fmha::explaining {
namespace {

size_t hash_of_sums(const FloatMatrix& sums) {
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(sums.values.data()), sums.values.size() * sizeof(float)});
}

int first_found(const std::vector<int>& rows) {
  const auto found = std::ranges::find_if(rows, [](int row) { return row >= 0; });
  return found != rows.end() ? *found : -1;
}

/// The first line at which both name a row, and not the same.
std::optional<int> first_conflict(const std::vector<int>& a, const std::vector<int>& b) {
  for (int i = 0; i < std::min(std::ssize(a), std::ssize(b)); ++i)
    if (a[i] >= 0 && b[i] >= 0 && a[i] != b[i]) return i;
  return std::nullopt;
}

std::string columns_text(Columns columns) {
  std::erase(columns, kPadding);
  return listed(columns);
}

/// Whether any MMA of the launch holds a query that may see this key.
bool has_query_for(Ledger& ledger, int key, Search search) {
  const auto reaches = [&](int query) { return query >= 0 && ledger.attention.keys_in_reach(query).contains(key); };
  for (const Mma& mma : ledger.recording.mmas)
    for (const Operand* operand : {&mma.a, &mma.b})
      if (const auto match = ledger.queries.find(operand->rows(), search))
        if (std::ranges::any_of(match->rows, reaches)) return true;
  return false;
}

}  // namespace

void ScoreFollower::suspect(const ScoreStep& step, AttentionStage stage, const Operand* operand, std::string message) {
  ledger_.suspect({stage, Suspicion::Effect::kUntaken, &step.mma}, [&](Suspicion& suspicion) {
    suspicion.message = std::move(message);
    if (operand == nullptr) return;
    suspicion.message += origin_of(*operand, 0, 0);
    suspicion.stored_at = operand->writer_at(0, 0).where;
  });
}

QueryTile& ScoreFollower::tile_of(const ScoreStep& step) {
  std::vector<int> queries = step.q.rows;
  for (int& query : queries)
    if (query < 0 || ledger_.attention.is_padding(query)) query = kPadding;
  const int first_row = step.q_operand().first_row;
  for (QueryTile& tile : std::views::reverse(ledger_.tiles))
    if (tile.first->has_holder_of(step.mma) && tile.first_row == first_row && tile.queries == queries) return tile;
  return ledger_.tiles.emplace_back(QueryTile{&step.mma, first_row, std::move(queries)});
}

/// Lines after the last real one may be whatever the memory held before.
void ScoreFollower::check_strays(const ScoreStep& step) {
  for (const Role role : {Role::kK, Role::kQ}) {
    const std::vector<int>& rows = role == Role::kK ? step.k.rows : step.q.rows;
    const Operand& operand = role == Role::kK ? step.k_operand : step.q_operand();
    auto stray = std::ranges::find(rows, kStray);
    if (stray == rows.end()) stray = std::ranges::find_if(rows, [](int row) { return row < 0; });
    if (stray == rows.end()) continue;
    const auto line = static_cast<int>(stray - rows.begin());
    const bool is_inside = *stray == kStray && std::any_of(stray, rows.end(), [](int row) { return row >= 0; });
    const bool is_v = role == Role::kK && step.k.found() == 0 && runs_of(ledger_, Role::kV, operand) > 0;
    const bool is_weak = !is_inside && !is_v && (*stray != kStray || runs_of(ledger_, role, operand) == 0);
    const bool ends_sequence = role == Role::kK && line > 0 && stray[-1] >= 0 &&
                               ledger_.attention.is_last_of_sequence(stray[-1]) && !is_inside;
    const bool is_idle_row = role == Role::kQ && *stray == kZeros;
    if (ends_sequence || is_idle_row) continue;
    ledger_.suspect({.stage = AttentionStage::kOperands,
                     .effect = Suspicion::Effect::kUnscored,
                     .mma = &step.mma,
                     .is_weak = is_weak},
                    [&](Suspicion& suspicion) { describe_misread(ledger_, role, operand, line, suspicion); });
  }
}

void ScoreFollower::check_heads(const ScoreStep& step) {
  const Attention& attention = ledger_.attention;
  const auto has_own_key = [&](int query) {
    return query >= 0 && std::ranges::any_of(step.k.rows, [keys = attention.keys_in_reach(query)](int key) {
             return keys.contains(key);
           });
  };
  if (std::ranges::any_of(step.q.rows, has_own_key)) return;
  ledger_.suspect({AttentionStage::kOperands, Suspicion::Effect::kUntaken, &step.mma}, [&](Suspicion& suspicion) {
    // Either could be the wrong one. It is Q if the queries that go with these keys are never loaded.
    const int key = first_found(step.k.rows);
    const bool blames_k = has_query_for(ledger_, key, step.q.is_scaled ? Search::kScaled : Search::kExact);
    const Operand& operand = blames_k ? step.k_operand : step.q_operand();
    suspicion.message =
        fmt::format("{} is {} of the wrong head or batch entry: it multiplies {} by {}.{}", subject(step.mma, operand),
                    blames_k ? 'K' : 'Q', attention.query_name(first_found(step.q.rows)), attention.key_name(key),
                    origin_of(operand, 0, 0));
    suspicion.stored_at = operand.writer_at(0, 0).where;
  });
}

/// Past the head dim, the products must be zero.
void ScoreFollower::check_padding(const ScoreStep& step) {
  const auto first = static_cast<int>(std::ranges::find(step.k.columns, kPadding) - step.k.columns.begin());
  const auto padding_of = [&](const Operand& operand, const Match& match) {
    const auto line = std::ranges::find(match.rows, first_found(match.rows)) - match.rows.begin();
    return operand.rows().some(static_cast<int>(line), 1).part(first, operand.values.columns - first);
  };
  const Lines q = padding_of(step.q_operand(), step.q);
  const Lines k = padding_of(step.k_operand, step.k);
  if (q.is_finite() && k.is_finite() && (q.is_zero() || k.is_zero())) return;
  suspect(step, AttentionStage::kOperands, nullptr,
          fmt::format("The operands at {} are Q and K, but they are not padded with zeros past column {}.",
                      step.mma.where.text(), ledger_.attention.k.columns - 1));
}

void ScoreFollower::check_fresh_start(const ScoreStep& step, const QueryTile& tile) {
  const auto before = latest_.find(&tile);
  if (before == latest_.end()) return;
  const Sum& sum = before->second;
  const bool is_same_place = !step.mma.is_in_tmem() || step.mma.overlaps(*sum.last);
  if (sum.keys != step.k.rows || sum.columns.contains(step.k.columns[0]) || !is_same_place) return;
  suspect(step, AttentionStage::kScores, nullptr,
          fmt::format("Q and K are right, but the MMA at {} starts S afresh with columns {} of the head dim, and so "
                      "loses the columns before them. It should accumulate.",
                      step.mma.where.text(), columns_text(step.k.columns)));
}

ScoreFollower::Sum ScoreFollower::sum_before(const ScoreStep& step, const QueryTile& tile) {
  const Mma& mma = step.mma;
  const Lines c = mma.by_rows_of(step.q_operand(), mma.c);
  // A kernel may start from its mask, and padding may start from anything.
  constexpr float kMasked = -1e4;
  bool is_fresh = true;
  for (int line = 0; line < c.count && is_fresh; ++line)
    for (int place = 0; place < c.length && tile.queries[line] >= 0; ++place)
      is_fresh &= step.k.rows[place] < 0 || c.at(line, place) == 0 || c.at(line, place) <= kMasked;

  const auto [first, end] = sums_.equal_range(hash_of_sums(mma.c));
  const auto known = std::find_if(first, end, [&](const auto& entry) { return entry.second.last->has_holder_of(mma); });
  if (known != end && (!is_fresh || (known->second.tile == &tile && known->second.keys == step.k.rows)))
    return std::move(sums_.extract(known).mapped());
  if (is_fresh)
    check_fresh_start(step, tile);
  else
    suspect(step, AttentionStage::kScores, nullptr,
            fmt::format("Q and K are right, but the MMA at {} adds their product to values that are neither zero nor "
                        "what the step before it left. The first step of an S must not accumulate, and nothing may "
                        "write to S until the last.",
                        mma.where.text()));
  return {.tile = &tile, .keys = step.k.rows};
}

bool ScoreFollower::check_rows(const ScoreStep& step, const QueryTile& tile, const Sum& sum) {
  const Attention& attention = ledger_.attention;
  const std::optional<int> key_line = first_conflict(sum.keys, step.k.rows);
  const std::optional<int> query_line = first_conflict(sum.tile->queries, tile.queries);
  if (!key_line && !query_line) return true;
  if (std::ssize(sum.columns) >= attention.k.columns) {
    suspect(step, AttentionStage::kScores, nullptr,
            fmt::format("Q and K are right, but the MMA at {} adds the scores of {} to the finished S of {}. The "
                        "first step of an S must not accumulate.",
                        step.mma.where.text(), listed_keys(attention, step.k.rows), listed_keys(attention, sum.keys)));
    return false;
  }
  const Operand& operand = key_line ? step.k_operand : step.q_operand();
  const int line = key_line ? *key_line : query_line.value_or(0);
  suspect(
      step, AttentionStage::kOperands, &operand,
      fmt::format("{} should be {}'s next columns, and has other rows: row {} is {}, and was {} in the step before.",
                  subject(step.mma, operand), key_line ? 'K' : 'Q', line,
                  key_line ? attention.key_name(step.k.rows[line]) : attention.query_name(tile.queries[line]),
                  key_line ? attention.key_name(sum.keys[line]) : attention.query_name(sum.tile->queries[line])));
  return false;
}

bool ScoreFollower::check_columns(const ScoreStep& step, const Sum& sum) {
  const bool repeats_q = sum.columns.contains(step.q.columns[0]);
  const bool repeats_k = sum.columns.contains(step.k.columns[0]);
  if (step.q.columns == step.k.columns && !repeats_k) return true;
  if (step.q.columns == step.k.columns) {
    suspect(step, AttentionStage::kOperands, &step.k_operand,
            fmt::format("The operands at {} are columns {} of Q and K a second time: they do not advance along the "
                        "head dim.",
                        step.mma.where.text(), columns_text(step.k.columns)));
    return false;
  }
  const auto is_next = [&](const Columns& columns) {
    return columns[0] == std::ssize(sum.columns) && std::ranges::is_sorted(columns);
  };
  const bool blames_q = repeats_q != repeats_k ? repeats_q : is_next(step.k.columns) && !is_next(step.q.columns);
  const Operand& operand = blames_q ? step.q_operand() : step.k_operand;
  suspect(step, AttentionStage::kOperands, &operand,
          fmt::format("{0} should be columns {1} of {2}, as the other operand is of {3}, and is columns {4}{5}.",
                      subject(step.mma, operand), columns_text((blames_q ? step.k : step.q).columns),
                      blames_q ? 'Q' : 'K', blames_q ? 'K' : 'Q', columns_text((blames_q ? step.q : step.k).columns),
                      repeats_q || repeats_k ? " a second time: it does not advance as it should" : ""));
  return false;
}

void ScoreFollower::follow(const ScoreStep& step) {
  ledger_.score_steps.insert(&step.mma);
  check_strays(step);
  QueryTile& tile = tile_of(step);
  for (const int key : step.k.rows)
    if (key >= 0 && tile.score_of.insert_or_assign(key, &step.mma).second) tile.keys.push_back(key);
  if (first_found(tile.queries) < 0 || step.k.found() == 0) return;
  if (ledger_.first_scores == nullptr) ledger_.first_scores = &step.mma;
  if (step.q.is_scaled || step.k.is_scaled)
    ledger_.input_error = std::max(ledger_.input_error, step.k_operand.rows().spacing.relative);

  check_heads(step);
  Sum sum = sum_before(step, tile);
  if (check_rows(step, tile, sum) && check_columns(step, sum)) {
    const auto real = static_cast<int32_t>(std::ssize(step.k.columns) - std::ranges::count(step.k.columns, kPadding));
    if (real < std::ssize(step.k.columns)) check_padding(step);
    for (const int query : tile.queries)
      for (const int key : step.k.rows)
        if (query >= 0 && key >= 0) ledger_.pair(query, key).scored += real;
  }
  std::ranges::remove_copy(step.k.columns, std::inserter(sum.columns, sum.columns.end()), kPadding);
  sum.last = &step.mma;
  latest_[&tile] = sum;
  sums_.emplace(hash_of_sums(step.mma.d.values), std::move(sum));
}

}  // namespace fmha::explaining
