#include "config/ragged_batch.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace fmha {
namespace {

bool is_flag(const Setting* setting) { return setting != nullptr && setting->origin.starts_with("--"); }

bool follows_sk(const Setting* sq) { return sq != nullptr && sq->words() == std::vector<std::string>{"sk"}; }

}  // namespace

std::optional<RaggedBatch> RaggedBatch::from(const Settings& settings) {
  const Setting* queries = settings.find("q-lens");
  const Setting* keys = settings.find("kv-lens");
  if (queries == nullptr && keys == nullptr) return std::nullopt;

  RaggedBatch batch;
  batch.origin_ = *(keys != nullptr ? keys : queries);
  batch.keys_follow_queries_ = keys == nullptr;
  batch.kv_lens_ = batch.origin_.integers(0);
  if (queries != nullptr)
    batch.q_lens_ = queries->integers(0);
  else if (follows_sk(settings.find("sq")))
    batch.q_lens_ = batch.kv_lens_;
  if (queries != nullptr && batch.q_lens_.size() != batch.kv_lens_.size())
    queries->fail(fmt::format("has {} lengths, and {} has {}", batch.q_lens_.size(), batch.origin_.origin,
                              batch.kv_lens_.size()));
  if (!batch.q_lens_.empty() && std::ranges::max(batch.q_lens_) == 0)
    (queries != nullptr ? queries : keys)->fail("no sequence has a query, so there is nothing to compute");

  // The lengths override a config's sizes or a model's, but a flag is never dropped in silence.
  for (const char* axis : {"batch", "sq", "sk"}) {
    const Setting* size = settings.find(axis);
    const bool repeats_batch = axis == std::string_view("batch") && is_flag(size) &&
                               size->integers() == std::vector{std::ssize(batch.kv_lens_)};
    if (is_flag(size) && batch.decides(axis) && !follows_sk(size) && !repeats_batch)
      size->fail(fmt::format("the lengths of {} decide this: leave it out", batch.origin_.origin));
  }
  return batch;
}

bool RaggedBatch::decides(std::string_view axis) const {
  return axis == "batch" || axis == "sk" || (axis == "sq" && !q_lens_.empty());
}

void RaggedBatch::apply(Problem& problem, const std::optional<Problem>& loaded) const {
  set_lengths(problem, q_lens_.empty() ? std::vector(kv_lens_.size(), problem.sq) : q_lens_, kv_lens_);
  if (!loaded) return;
  const std::string held =
      fmt::format("the file has {} sequences of {} queries by {} keys", loaded->batch, loaded->sq, loaded->sk);
  if (problem.batch != loaded->batch || problem.sq > loaded->sq || problem.sk > loaded->sk)
    origin_.fail(held + ": give as many lengths, and none above those");
  if (keys_follow_queries_ && loaded->sq != loaded->sk && problem.sk != loaded->sk)
    origin_.fail(held + ": give --kv-lens too");
}

}  // namespace fmha
