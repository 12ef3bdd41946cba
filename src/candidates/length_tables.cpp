#include "candidates/length_tables.hpp"

#include <algorithm>

#include "core/parallel.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

Workspace length_table(const std::string& name, const Problem& problem, int64_t Sequence::* length) {
  std::vector<int32_t> lengths(problem.batch);
  for (int64_t i = 0; i < problem.batch; ++i) lengths[i] = static_cast<int32_t>(problem.sequence(i).*length);
  return table_of(name, lengths);
}

Workspace mask_table(const Problem& problem, const PairRules& rules) {
  constexpr int64_t kRowsPerChunk = 256;
  const int64_t heads = rules.mask_heads(), chunks = ceil_div(problem.sq, kRowsPerChunk);
  std::vector<std::byte> mask(rules.mask_batches() * heads * problem.sq * problem.sk);
  parallel_for(rules.mask_batches() * heads * chunks, [&](int64_t job) {
    const int64_t plane = job / chunks, first = job % chunks * kRowsPerChunk;
    const PairBox rows{
        plane / heads, {plane % heads, plane % heads + 1}, {first, first + kRowsPerChunk}, {0, problem.sk}};
    rules.for_each_visible(rows, [&](const PairBox& box) {
      for (int64_t query = box.queries.begin; query < box.queries.end; ++query)
        std::fill_n(&mask[(plane * problem.sq + query) * problem.sk + box.keys.begin], box.keys.size(), std::byte{1});
    });
  });
  return {"mask", std::ssize(mask), Workspace::Start::kContents, std::move(mask)};
}

}  // namespace

std::vector<Workspace> length_tables(const Problem& problem) {
  std::vector tables{length_table("q_lens", problem, &Sequence::sq), length_table("kv_lens", problem, &Sequence::sk)};
  const std::shared_ptr<const PairRules> rules = PairRules::of(problem);
  if (problem.has_pair_mask()) tables.push_back(mask_table(problem, *rules));
  if (rules && !rules->look_ups().empty()) tables.push_back(table_of("look_ups", rules->look_ups()));
  if (problem.alibi) {
    std::vector<float> slopes(problem.heads);
    for (int64_t head = 0; head < problem.heads; ++head)
      slopes[head] = static_cast<float>(alibi_slope(head, problem.heads));
    tables.push_back(table_of("alibi_slopes", slopes));
  }
  return tables;
}

}  // namespace fmha
