#include "problem/pair_rules.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <deque>
#include <limits>
#include <utility>

#include "core/console.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

enum VariableIndex : uint8_t { kSequenceIndex, kHeadIndex, kQueryIndex, kPositionIndex, kKeyIndex, kScoreIndex };
constexpr std::array kVariableNames{"sequence", "head", "query", "position", "key", "score"};

constexpr const char* kMaskAxis = "mask_expr";
constexpr const char* kScoreAxis = "score_expr";
constexpr const char* kMaskBitsName = "mask";

constexpr int64_t kPairsInLeaf = 64;  // fewer cost less to evaluate than to bound
constexpr double kSomeLogit = 0.318309886;

/// Those that a tensor file records, so that `check` and a run agree.
std::map<std::string, Value> constants_of(const Problem& problem) {
  return {{"batch", problem.batch},
          {"heads", problem.heads},
          {"kv_heads", problem.kv_heads},
          {"group", problem.group()},
          {"sq", problem.sq},
          {"sk", problem.sk},
          {"hd", problem.hd},
          {"hdv", problem.hdv},
          {"scale", problem.softmax_scale()},
          {"softcap", problem.softcap.value_or(0)},
          {"window", problem.window.value_or(0)},
          {"window_left", problem.window_left.value_or(-1)},
          {"window_right", problem.window_right.value_or(-1)},
          {"chunk", problem.chunk},
          {"true", int64_t{1}},
          {"false", int64_t{0}}};
}

std::string text_of_bit(const MaskBits& mask) {
  return fmt::format("{}[(({} * {} + {}) * {} + query) * {} + key / {}] >> key % {} & 1", kMaskBitsName,
                     mask.batch > 1 ? "sequence" : "0", mask.heads, mask.heads > 1 ? "head" : "0", mask.sq,
                     mask.row_words(), MaskBits::kWordBits, MaskBits::kWordBits);
}

Interval interval_of(KeyRange range, int64_t shift = 0) {
  return {static_cast<double>(range.begin + shift), static_cast<double>(range.end - 1 + shift)};
}

std::array<PairBox, 2> halves_of(const PairBox& box, KeyRange PairBox::* side) {
  std::array halves{box, box};
  (halves[0].*side).end = (halves[1].*side).begin = (box.*side).begin + (box.*side).size() / 2;
  return halves;
}

KeyRange PairBox::* side_to_halve(const PairBox& box, bool heads_differ) {
  if (heads_differ && box.heads.size() > 1) return &PairBox::heads;
  return box.queries.size() > box.keys.size() ? &PairBox::queries : &PairBox::keys;
}

/// For a box whose heads are alike.
Cover cover_by_bits(const MaskBits& mask, const PairBox& box) {
  const bool first = mask.shows(box.batch, box.heads.begin, box.queries.begin, box.keys.begin);
  for (int64_t query = box.queries.begin; query < box.queries.end; ++query)
    for (int64_t key = box.keys.begin; key < box.keys.end; ++key)
      if (mask.shows(box.batch, box.heads.begin, query, key) != first) return Cover::kSome;
  return first ? Cover::kAll : Cover::kNone;
}

}  // namespace

double alibi_slope(int64_t head, int64_t heads) {
  // The heads past a power of two take every other slope of the next one.
  const auto power = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(heads)));
  const int64_t eighths = head < power ? 8 * (head + 1) : 8 * (head - power) + 4;
  return std::exp2(-static_cast<double>(eighths) / static_cast<double>(power));
}

std::shared_ptr<const PairRules> PairRules::of(const Problem& problem) {
  constexpr size_t kKept = 16;
  static std::mutex mutex;
  static std::deque<std::shared_ptr<const PairRules>> kept;
  if (!problem.has_pair_rules()) return nullptr;
  const std::scoped_lock lock(mutex);
  for (const auto& rules : kept)
    if (rules->problem_ == problem && rules->problem_.tables.data == problem.tables.data) return rules;
  kept.push_front(std::make_shared<PairRules>(problem));
  if (kept.size() > kKept) kept.pop_back();
  return kept.front();
}

PairRules::PairRules(Problem problem) : problem_(std::move(problem)) {
  if (!problem_.mask_expr.empty()) whole_mask_ = mask_ = parse(kMaskAxis, problem_.mask_expr);
  if (!problem_.score_expr.empty()) score_ = parse(kScoreAxis, problem_.score_expr);
  if (problem_.mask_tensor) {
    const FileTables* tables = problem_.tables.data.get();
    if (tables == nullptr || !tables->mask)
      throw RuleError("mask_tensor", "it stands for a file's bool tensor 'mask': add --load FILE, and leave this out");
    mask_bits_ = &*tables->mask;
    whole_mask_ =
        parse(kMaskAxis, fmt::format("({}) && {}", mask_ ? problem_.mask_expr : "1", text_of_bit(*mask_bits_)), true);
  }
  for (int64_t head = 0; problem_.alibi && head < problem_.heads; ++head)
    slopes_.push_back(alibi_slope(head, problem_.heads));
  if (problem_.is_ragged() || (whole_mask_ && whole_mask_->uses(kSequenceIndex))) mask_batches_ = problem_.batch;
  if (whole_mask_ && whole_mask_->uses(kHeadIndex)) mask_heads_ = problem_.heads;
}

Formula PairRules::parse(const char* axis, const std::string& text, bool sees_mask_bits) try {
  const bool is_score = std::string_view(axis) == kScoreAxis;
  Formula::Names names{.table = [&](const std::string& name) { return table_named(name, sees_mask_bits); }};
  for (size_t i = 0; i < (is_score ? kVariables : size_t{kScoreIndex}); ++i)
    names.variables.push_back({kVariableNames.at(i), i == kScoreIndex});
  names.constant = [&, constants = constants_of(problem_)](const std::string& name) {
    if (constants.contains(name)) return constants.at(name);
    std::vector<std::string> known;
    known.reserve(names.variables.size() + constants.size());
    for (const Formula::Variable& variable : names.variables) known.emplace_back(variable.name);
    for (const auto& constant : constants) known.push_back(constant.first);
    if (name == "inf") throw ExpressionError("a logit must be finite: hide keys with --mask-expr");
    throw ExpressionError("there is no name '{}'; {}", name, suggest(name, known));
  };
  return {text, names, is_score ? Formula::Gives::kReal : Formula::Gives::kTruth};
} catch (const ExpressionError& error) {
  throw RuleError(axis, fmt::format("in \"{}\": {}", printable(text), error.what()));
}

Formula::Table PairRules::table_named(const std::string& name, bool sees_mask_bits) {
  const FileTables* tables = problem_.tables.data.get();
  if (tables == nullptr) throw ExpressionError("'{}' must be an integer tensor of a file: add --load FILE", name);
  const bool is_bits = sees_mask_bits && name == kMaskBitsName;
  if (!is_bits && !tables->integers.contains(name))
    throw ExpressionError("the file has no spare tensor '{}' of I32 or I64", name);
  const std::vector<int32_t>& values = is_bits ? mask_bits_->words : tables->integers.at(name);
  if (values.empty()) throw ExpressionError("the tensor '{}' must have elements, and each must fit 32 bits", name);
  const auto [place, is_new] = first_of_table_.emplace(name, std::ssize(look_ups_));
  if (is_new) look_ups_.insert(look_ups_.end(), values.begin(), values.end());
  return {name, values, place->second};
}

std::array<double, PairRules::kVariables> PairRules::point_of(const Pair& pair, double logit) const {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  return {real(pair.batch), real(pair.head),
          real(pair.query), real(pair.query + problem_.sequence(pair.batch).first_position),
          real(pair.key),   logit};
}

std::array<Interval, PairRules::kVariables> PairRules::ranges_of(const PairBox& box, Interval logits) const {
  return {interval_of({box.batch, box.batch + 1}),
          interval_of(box.heads),
          interval_of(box.queries),
          interval_of(box.queries, problem_.sequence(box.batch).first_position),
          interval_of(box.keys),
          logits};
}

double PairRules::value_of(const Formula& formula, const Pair& pair, double logit) const try {
  constexpr double kLargestLogit = 1e29;  // kernels start a row's maximum at -1e30
  const double value = formula.at(point_of(pair, logit));
  if (std::abs(value) > kLargestLogit)
    throw ExpressionError("it gives {:.3g}, past {}: hide keys with --mask-expr", value, kLargestLogit);
  return value;
} catch (const ExpressionError& error) {
  const bool is_score = score_ && &formula == &*score_;
  throw RuleError(is_score ? kScoreAxis : kMaskAxis,
                  fmt::format("in \"{}\", at sequence {}, head {}, position {}, key {}{}: {}",
                              is_score ? problem_.score_expr : problem_.mask_expr, pair.batch, pair.head,
                              pair.query + problem_.sequence(pair.batch).first_position, pair.key,
                              formula.uses(kScoreIndex) ? fmt::format(", score {:.4g}", logit) : "", error.what()));
}

bool PairRules::shows(const Pair& pair) const {
  if (mask_bits_ != nullptr && !mask_bits_->shows(pair.batch, pair.head, pair.query, pair.key)) return false;
  return !mask_ || value_of(*mask_, pair, 0) != 0;
}

double PairRules::alibi_bias(const Pair& pair) const {
  if (slopes_.empty()) return 0;
  return -slopes_[pair.head] *
         static_cast<double>(std::abs(pair.query + problem_.sequence(pair.batch).first_position - pair.key));
}

double PairRules::rescored(const Pair& pair, double logit) const {
  return score_ ? value_of(*score_, pair, logit) : logit;
}

PairRules::Logit PairRules::changed(const Pair& pair, Logit logit) const {
  constexpr double kBiasError = 0x1p-20;  // admits a slope from ex2.approx
  constexpr double kSumError = 0x1p-22;
  if (score_) {
    const double margin = logit.error + kSumError * std::abs(logit.value);
    const PairBox box{pair.batch, {pair.head, pair.head + 1}, {pair.query, pair.query + 1}, {pair.key, pair.key + 1}};
    const Interval range = score_->rounded_over(ranges_of(box, {logit.value - margin, logit.value + margin}));
    logit.value = rescored(pair, logit.value);
    logit.error = std::max(range.high - logit.value, logit.value - range.low);
  }
  const double bias = alibi_bias(pair);
  return {logit.value + bias, logit.error + kBiasError * std::abs(bias) + kSumError * std::abs(logit.value)};
}

/// kSome also where it cannot tell.
Cover PairRules::cover_at_a_glance(const PairBox& box) const {
  const Sequence sequence = problem_.sequence(box.batch);
  const KeyRange first = sequence.keys_of(box.queries.begin), last = sequence.keys_of(box.queries.end - 1);
  if (box.keys.end <= first.begin || box.keys.begin >= last.end) return Cover::kNone;
  Cover cover = box.keys.begin >= last.begin && box.keys.end <= first.end ? Cover::kAll : Cover::kSome;
  if (mask_) {
    const Interval truth = mask_->over(ranges_of(box, {}));
    cover = std::min(cover, truth.may_fail || (truth.holds(0) && !truth.is_point()) ? Cover::kSome
                            : truth.holds(0)                                        ? Cover::kNone
                                                                                    : Cover::kAll);
  }
  if (mask_bits_ == nullptr || cover == Cover::kNone) return cover;
  return mask_bits_->heads > 1 && box.heads.size() > 1 ? Cover::kSome
                                                       : std::min(cover, cover_by_bits(*mask_bits_, box));
}

bool PairRules::walk(const PairBox& box, const Visit& visit) const {
  if (box.queries.size() <= 0 || box.keys.size() <= 0) return true;
  if (const Cover cover = cover_at_a_glance(box); cover != Cover::kSome) return visit(box, cover == Cover::kAll);
  const auto side = side_to_halve(box, mask_heads_ > 1);
  if (side == &PairBox::heads || box.queries.size() * box.keys.size() > kPairsInLeaf)
    return std::ranges::all_of(halves_of(box, side), [&](const PairBox& half) { return walk(half, visit); });
  for (int64_t query = box.queries.begin; query < box.queries.end; ++query) {
    const KeyRange range = problem_.sequence(box.batch).keys_of(query);
    for (int64_t key = box.keys.begin; key < box.keys.end; ++key)
      if (!visit({box.batch, box.heads, {query, query + 1}, {key, key + 1}},
                 range.contains(key) && shows({box.batch, box.heads.begin, query, key})))
        return false;
  }
  return true;
}

PairBox PairRules::clipped(PairBox box) const {
  box.queries.end = std::min(box.queries.end, problem_.sequence(box.batch).sq);
  box.keys.end = std::min(box.keys.end, problem_.sequence(box.batch).sk);
  return box;
}

Cover PairRules::cover(const PairBox& box) const {
  bool has_visible = false, has_hidden = false;
  walk(clipped(box), [&](const PairBox&, bool is_visible) {
    (is_visible ? has_visible : has_hidden) = true;
    return !has_visible || !has_hidden;
  });
  return !has_visible ? Cover::kNone : has_hidden ? Cover::kSome : Cover::kAll;
}

void PairRules::for_each_visible(const PairBox& box, const std::function<void(const PairBox&)>& visit) const {
  walk(clipped(box), [&](const PairBox& part, bool is_visible) {
    if (is_visible) visit(part);
    return true;
  });
}

int64_t PairRules::seen_keys(const PairBox& box) const {
  int64_t widest = 0;
  walk(clipped(box),
       [&](const PairBox& part, bool is_visible) { return (widest = is_visible ? part.keys.size() : 0) == 0; });
  if (widest == 0 || widest == box.keys.size()) return widest;
  const auto [first, second] = halves_of(box, &PairBox::keys);
  return seen_keys(first) + seen_keys(second);
}

/// One logit stands for all: a fault that only some logits have shows when the reference meets them.
void PairRules::require_scores(const PairBox& box) const {
  if (!score_ || !score_->over(ranges_of(box, {kSomeLogit, kSomeLogit})).may_fail) return;
  const auto side = side_to_halve(box, score_->uses(kHeadIndex));
  if ((box.*side).size() == 1)
    return void(rescored({box.batch, box.heads.begin, box.queries.begin, box.keys.begin}, kSomeLogit));
  for (const PairBox& half : halves_of(box, side)) require_scores(half);
}

PairRules::Counts PairRules::count() const {
  constexpr int64_t kMinStripe = 256;
  const int64_t batches = score_ && score_->uses(kSequenceIndex) ? problem_.batch : mask_batches_;
  const int64_t kv_heads = mask_heads_ > 1 ? problem_.kv_heads : 1, group = problem_.heads / kv_heads;
  const int64_t stripes = std::clamp<int64_t>(std::max(problem_.sq, problem_.sk) / kMinStripe, 1, kMinStripe);
  const auto stripe = [&](int64_t size, int64_t i) { return KeyRange{size * i / stripes, size * (i + 1) / stripes}; };
  std::atomic<int64_t> pairs = 0, keys = 0;
  parallel_for(batches * stripes, [&](int64_t job) {
    const int64_t batch = job / stripes;
    const Sequence sequence = problem_.sequence(batch);
    int64_t own = 0;
    for_each_visible({batch, {0, problem_.heads}, stripe(sequence.sq, job % stripes), {0, sequence.sk}},
                     [&](const PairBox& box) {
                       own += box.heads.size() * box.queries.size() * box.keys.size();
                       require_scores(box);
                     });
    pairs += own;
    for (int64_t head = 0; head < problem_.heads; head += group)
      keys += seen_keys({batch, {head, head + group}, {0, sequence.sq}, stripe(sequence.sk, job % stripes)});
  });
  const int64_t copies = problem_.batch / batches;
  return {pairs * copies, keys * copies * (problem_.kv_heads / kv_heads)};
}

const PairRules::Counts& PairRules::counts() const {
  const std::scoped_lock lock(counting_);
  if (!counts_) counts_ = count();
  return *counts_;
}

bool PairRules::needs_64_bits() const {
  constexpr double kAnyLogit = std::numeric_limits<float>::max();
  std::array ranges = ranges_of({0, {0, problem_.heads}, {0, problem_.sq}, {0, problem_.sk}}, {-kAnyLogit, kAnyLogit});
  ranges[kSequenceIndex] = interval_of({0, problem_.batch});
  if (problem_.is_ragged()) ranges[kPositionIndex] = interval_of({-problem_.sq, std::max(problem_.sq, problem_.sk)});
  return (whole_mask_ && !whole_mask_->is_narrow_over(ranges)) || (score_ && !score_->is_narrow_over(ranges));
}

}  // namespace fmha
