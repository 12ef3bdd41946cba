#include "candidates/length_tables.hpp"

namespace fmha {
namespace {

Workspace length_table(const std::string& name, const Problem& problem, int64_t Sequence::* length) {
  std::vector<int32_t> lengths(problem.batch);
  for (int64_t i = 0; i < problem.batch; ++i) lengths[i] = static_cast<int32_t>(problem.sequence(i).*length);
  const auto bytes = std::as_bytes(std::span(lengths));
  return {name, std::ssize(bytes), Workspace::Start::kContents, {bytes.begin(), bytes.end()}};
}

}  // namespace

std::vector<Workspace> length_tables(const Problem& problem) {
  return {length_table("q_lens", problem, &Sequence::sq), length_table("kv_lens", problem, &Sequence::sk)};
}

}  // namespace fmha
