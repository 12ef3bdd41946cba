#include "candidates/plugin/scope.hpp"

#include <algorithm>
#include <limits>
#include <numbers>

#include "core/text.hpp"
#include "problem/axes.hpp"
#include "problem/layout.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

using NamedValues = std::map<std::string, Value>;

constexpr size_t kMaxChainOfNames = 32;

Value flag(bool is_on) { return int64_t{is_on}; }

/// A size or a number that is off reads as 0.
Value value_for(const AxisValue& value) {
  const auto convert = [&]<class T>(const T& held) -> Value {
    if constexpr (std::is_integral_v<T>)
      return int64_t{held};
    else if constexpr (requires { Value(held.value()); })
      return held.value_or(0);
    else
      return text_of(value);
  };
  return std::visit(convert, value);
}

void add_fields_of(const TensorSpec& tensor, NamedValues& values) {
  static const std::map<char, std::string> kStrideNames{
      {'b', "batch_stride"}, {'s', "token_stride"}, {'h', "head_stride"}, {'d', "column_stride"}};
  const std::string_view dimensions = tensor.letters;
  for (size_t i = 0; i < dimensions.size(); ++i)
    values[tensor.name + "." + kStrideNames.at(dimensions[i])] = tensor.strides[i];
  values[tensor.name + ".dtype"] = std::string(tensor.format.name);
  values[tensor.name + ".element_bytes"] = tensor.element_bytes();
}

/// An error in `work` gets the place and the text of the expression.
auto at(const JsonNode& expression, const auto& work) {
  try {
    return work();
  } catch (const ExpressionError& error) {
    expression.fail(fmt::format("in \"{}\": {}", expression.text, error.what()));
  }
}

}  // namespace

std::map<std::string, Value> fields_of(const Problem& problem) {
  const PackedCache extra =
      problem.has_extra_cache() && problem.is_paged() ? packed_caches(problem).back() : PackedCache{};
  NamedValues values{{"scale", problem.softmax_scale()},
                     {"group", problem.group()},
                     {"causal", flag(problem.mask != Mask::kNone)},
                     {"diagonal", problem.diagonal()},
                     {"window_left", problem.window_left.value_or(-1)},
                     {"window_right", problem.window_right.value_or(-1)},
                     {"ragged", flag(problem.is_ragged())},
                     {"pages", problem.is_paged() ? pool_pages(problem) : 0},
                     {"pages_per_sequence", problem.is_paged() ? pages_per_sequence(problem) : 0},
                     {"fp8_cache", flag(problem.fp8_cache)},
                     {"extra_kv_dtype", std::string(name_of(problem.extra_cache_format()))},
                     {"extra_page_size", extra.page_keys},
                     {"extra_pages", extra.pages},
                     {"extra_pages_per_sequence", extra.pages_per_sequence}};
  for (const Axis& axis : axes()) values.emplace(axis.name, value_for(axis.type.get(problem)));
  return values;
}

Scope::Scope(const Problem& problem, const std::vector<TensorSpec>& tensors, const DeviceSpec& device)
    : values_(fields_of(problem)) {
  for (const TensorSpec& tensor : tensors)
    if (!tensor.letters.empty()) add_fields_of(tensor, values_);
  values_.emplace("extra_k.batch_stride", int64_t{0});  // so that one manifest serves with a second cache and without
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  values_.insert({{"mask_batches", rules ? rules->mask_batches() : 1},
                  {"mask_heads", rules ? rules->mask_heads() : 1},
                  {"arch", int64_t{device.arch}},
                  {"sm_count", int64_t{device.sm_count}},
                  {"max_shared_bytes", device.shared_bytes_per_block},
                  {"true", flag(true)},
                  {"false", flag(false)},
                  {"log2e", std::numbers::log2e},
                  {"inf", std::numeric_limits<double>::infinity()}});
}

void Scope::define(const std::string& name, const JsonNode& expression) {
  if (!definitions_.emplace(name, expression).second)
    expression.fail(fmt::format("the name '{}' is defined twice: choose another", name));
  values_.erase(name);  // so that a name which a later version adds breaks no plug-in
}

Value Scope::value_of(const JsonNode& expression) {
  return at(expression,
            [&] { return evaluate(expression.scalar(), [&](const std::string& name) { return look_up(name); }); });
}

int64_t Scope::integer(const JsonNode& expression) {
  return at(expression, [&] { return integer_of(value_of(expression)); });
}

bool Scope::holds(const JsonNode& expression) {
  return at(expression, [&] { return is_true(value_of(expression)); });
}

Value Scope::look_up(const std::string& name) {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  const auto definition = definitions_.find(name);
  if (definition == definitions_.end()) {
    std::vector<std::string> names;
    for (const auto& known : values_) names.push_back(known.first);
    for (const auto& defined : definitions_) names.push_back(defined.first);
    const std::optional<std::string> nearest = nearest_name(name, names);
    throw ExpressionError("there is no name '{}'; {}", name,
                          nearest ? fmt::format("did you mean '{}'?", *nearest)
                                  : fmt::format("define it under \"let\", or write text in quotes: \"'{}'\"", name));
  }
  if (std::ranges::count(being_evaluated_, name) > 0)
    throw ExpressionError("'{}' depends on itself: {} -> {}", name, join(being_evaluated_, " -> "), name);
  if (being_evaluated_.size() == kMaxChainOfNames) throw ExpressionError("names refer to names too deeply");
  being_evaluated_.push_back(name);
  const Value value = value_of(definition->second);
  being_evaluated_.pop_back();
  return values_[name] = value;
}

}  // namespace fmha
