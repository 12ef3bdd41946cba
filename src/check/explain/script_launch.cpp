#include "check/explain/script_launch.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>

#include "check/explain/matcher.hpp"
#include "check/explain/output.hpp"

namespace fmha::explaining {
namespace {

/// The first `columns` of the views, side by side.
FloatMatrix read_joined(const std::vector<TensorView>& views, sim::GlobalMemory& memory, int64_t columns = INT32_MAX) {
  std::vector<FloatMatrix> parts;
  int64_t all = 0;
  for (const TensorView& view : views) all += parts.emplace_back(view.read(memory)).columns;
  FloatMatrix joined(parts[0].rows, static_cast<int>(std::min(all, columns)));
  int first = 0;
  for (const FloatMatrix& part : parts) {
    for (int row = 0; row < part.rows; ++row)
      for (int column = 0; column < part.columns && first + column < joined.columns; ++column)
        joined.at(row, first + column) = part.at(row, column);
    first += part.columns;
  }
  return joined;
}

/// Tensors of any other form, such as a paged cache, count as one head.
Problem problem_of(const TensorView& q, const TensorView& k) {
  const std::vector<int64_t> q_shape = q.row_shape();
  const std::vector<int64_t> k_shape = k.row_shape();
  Problem problem{.sq = q_shape.back(), .sk = k_shape.back(), .dtype = q.tensor->dtype};
  if (q_shape.size() == 3 && k_shape.size() == 3 && q_shape[0] == k_shape[0]) problem.batch = q_shape[0];
  problem.heads = q.rows() / problem.sq / problem.batch;
  problem.kv_heads = k.rows() / problem.sk / problem.batch;
  return problem.heads % problem.kv_heads == 0 ? problem
                                               : Problem{.sq = q.rows(), .sk = k.rows(), .dtype = problem.dtype};
}

Attention attention_of(const Recognised& found, const ScriptFacts& facts, sim::GlobalMemory& memory) {
  Attention attention{.problem = problem_of(found.q[0], found.k[0]),
                      .q = read_joined(found.q, memory),
                      .k = read_joined(found.k, memory),
                      .v = read_joined({found.v}, memory, found.v_columns),
                      .knows_mask = facts.mask || facts.window};
  Problem& problem = attention.problem;
  problem.hd = attention.k.columns;
  problem.hdv = attention.v.columns;
  problem.shared_kv = std::ranges::count(found.k, found.v.tensor, &TensorView::tensor) > 0;
  problem.scale = facts.scale;
  problem.softcap = facts.softcap;
  problem.mask = facts.mask.value_or(facts.window ? Mask::kCausal : Mask::kNone);
  problem.window = facts.window;
  attention.scale = problem.softmax_scale();
  if (found.v.tensor->dtype == DType::kFp8) attention.value_scale.reset();
  return attention;
}

/// How many pairs of a query and a key the kernel takes though this mask hides them, or the other way round.
int64_t distance_from_mask(const Ledger& ledger, const Attention& masked) {
  int64_t pairs = 0;
  for (int query = 0; query < masked.q.rows; ++query) {
    const KeyRange keys = masked.keys_of_head(query);
    for (auto key = static_cast<int>(keys.begin); key < keys.end; ++key) {
      const Pair* pair = ledger.find_pair(query, key);
      pairs += (pair != nullptr && pair->taken > 0) != (masked.times_seen(query, key) > 0) ? 1 : 0;
    }
  }
  return pairs;
}

std::string mask_text(const Problem& problem) {
  return problem.mask == Mask::kNone
             ? "no mask"
             : fmt::format("a {} mask{}", name_of(problem.mask),
                           problem.window ? fmt::format(" with a window of {}", *problem.window) : "");
}

}  // namespace

ScriptLaunch::ScriptLaunch(std::unique_ptr<Recording> recording, std::vector<ScriptTensor> tensors, ScriptFacts facts,
                           sim::GlobalMemory& memory, bool has_completed)
    : recording_(std::move(recording)), tensors_(std::move(tensors)), facts_(std::move(facts)) {
  std::optional<std::string> why_not = why_not_followed(*recording_);
  const auto recognised = why_not ? *why_not : recognise(*recording_, tensors_, facts_.tensors, memory);
  if (const auto* why = std::get_if<std::string>(&recognised)) {
    explanation_.message = *why;
    return;
  }
  const auto& found = std::get<Recognised>(recognised);
  queries_ = found.q[0];
  names_ = {{"q", queries_.tensor->name}, {"k", found.k[0].tensor->name}, {"v", found.v.tensor->name}};
  for (size_t part = 1; part < found.q.size(); ++part) {
    names_["q"] += '+' + found.q[part].tensor->name;
    names_["k"] += '+' + found.k[part].tensor->name;
  }
  attention_ = attention_of(found, facts_, memory);
  follow();
  masked_ = attention_;
  if (!has_completed) {
    conclude_with({.has_completed = false});
    return;
  }
  settle_mask();
  if (!take_output(*recording_, tensors_, memory)) conclude_with({});
}

/// Any scale is the script's to choose, except the usual one with log2(e) forgotten or doubled.
void ScriptLaunch::follow() {
  follow_mmas(ledger_.emplace(attention_, *recording_));
  if (facts_.scale || !ledger_->shown_scale) return;
  const Range shown = *ledger_->shown_scale;
  for (const double factor : {0.0, 1.0, std::numbers::ln2, std::numbers::log2e})
    if (shown.low <= factor * attention_.scale && factor * attention_.scale <= shown.high) return;
  attention_.scale = shown.middle();
  attention_.scale_error = (shown.high - shown.low) / std::abs(shown.middle());
  remarks_ += fmt::format(" The scale that P shows is {:.3g}.", attention_.scale);
  follow_mmas(ledger_.emplace(attention_, *recording_));
}

void ScriptLaunch::settle_mask() {
  if (attention_.knows_mask) return;
  masked_.knows_mask = true;
  const auto last = static_cast<int>(attention_.problem.sq - 1);
  int64_t keys_of_last = 0;
  for (int key = 0; key < attention_.problem.sk; ++key) keys_of_last += ledger_->pair(last, key).taken > 0 ? 1 : 0;

  int64_t nearest = INT64_MAX;
  for (const auto& [mask, window] : std::initializer_list<std::pair<Mask, std::optional<int64_t>>>{
           {Mask::kNone, {}}, {Mask::kCausal, {}}, {Mask::kCausalTopLeft, {}}, {Mask::kCausal, keys_of_last}}) {
    if (window == 0) continue;  // no P was right
    masked_.problem.mask = mask;
    masked_.problem.window = window;
    std::string first;
    for (int query = 0; query < attention_.q.rows && first.empty(); ++query) {
      const RowCoverage row = coverage_of(*ledger_, masked_, query);
      if (std::max(row.untaken, row.unmasked) < 0) continue;
      first = fmt::format("{} {} {}", attention_.query_name(query), row.unmasked >= 0 ? "also takes" : "leaves out",
                          attention_.key_name(row.unmasked >= 0 ? row.unmasked : row.untaken));
    }
    if (first.empty()) {
      remarks_ += fmt::format(" P shows {}.", mask_text(masked_.problem));
      return mask_doubt_.clear();
    }
    const int64_t distance = distance_from_mask(*ledger_, masked_);
    if (std::exchange(nearest, std::min(nearest, distance)) > distance)
      mask_doubt_ = fmt::format("The nearest is {}, but {}.", mask_text(masked_.problem), first);
  }
  masked_.knows_mask = false;
}

bool ScriptLaunch::take_output(const Recording& later, const std::vector<ScriptTensor>& tensors,
                               sim::GlobalMemory& memory) {
  Output best;
  int fewest = INT32_MAX;
  for (const ScriptTensor& tensor : tensors) {
    const std::optional<Where> store = later.writer_of(tensor.address, tensor.end());
    if (!store || (facts_.tensors.contains("o") && facts_.tensors.at("o") != tensor.name)) continue;
    for (const TensorView& view : TensorView::like(queries_, tensor)) {
      if (view.columns() != attention_.v.columns || fewest == 0) continue;
      FloatMatrix o = view.read(memory);
      const int wrong = OutputCheck(*ledger_, masked_, o).wrong_rows();
      if (wrong >= fewest) continue;
      fewest = wrong;
      best = {.o = std::move(o), .store = store};
      names_["o"] = tensor.name;
    }
  }
  if (best.o) conclude_with(best);
  return best.o.has_value();
}

/// A scale that was given is not excused.
bool ScriptLaunch::may_cap_logits() const {
  return ledger_->has_other_logits && !facts_.softcap && !(facts_.scale && ledger_->shown_scale);
}

void ScriptLaunch::conclude_with(const Output& output) {
  awaits_output_ = output.has_completed && !output.o;
  explanation_ = conclude(*ledger_, masked_, output);
  explanation_.inputs = text_of(names_);
  if (explanation_.stage >= AttentionStage::kProbabilities && may_cap_logits()) {
    explanation_ = {.message =
                        "Q K^T is right, and P rises with it, but P is not the exponential of any one multiple "
                        "of it. If the kernel caps its logits, give the cap with --softcap. Otherwise its "
                        "softmax is wrong.",
                    .right = {AttentionStage::kOperands, AttentionStage::kScores},
                    .inputs = text_of(names_)};
    return;
  }
  explanation_.message += remarks_;
  if (explanation_.stage || mask_doubt_.empty() || explanation_.right.empty()) return;
  explanation_.message = fmt::format(
      "Q K^T is right, and so is P wherever it is not zero, but its zeros are no usual mask. {} If that is a mistake, "
      "give the mask with --mask or --window. Packed sequences and paged keys look like this too.{}",
      mask_doubt_, remarks_);
  std::erase_if(explanation_.right, [](AttentionStage stage) { return stage >= AttentionStage::kProbabilities; });
}

}  // namespace fmha::explaining
