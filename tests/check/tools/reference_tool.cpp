// reference_tool IN.safetensors OUT.safetensors none|causal|causal-top-left none|hard|tight
// Writes the reference's o, lse and their bounds in fp64, and prints the seconds that they took.

#include <algorithm>
#include <chrono>
#include <vector>

#include "check/expectation.hpp"
#include "check/reference.hpp"
#include "check/tensor_file.hpp"
#include "core/enum_names.hpp"
#include "core/error.hpp"

int main(int argc, char** argv) {
  using namespace fmha;
  const std::vector<std::string> words(argv + 1, argv + argc);
  const AttentionFile file(words.at(0));
  const Problem problem = problem_in(file, {.mask = enum_named<Mask>(words.at(2)).value()});
  const Bounds bounds = words.at(3) == "none" ? Bounds::kNone : words[3] == "hard" ? Bounds::kHard : Bounds::kTight;
  Inputs inputs(problem);
  read_inputs(file, problem, inputs);

  const std::vector<RowId> rows = all_rows(problem);
  std::vector<double> o(rows.size() * problem.hdv), o_bound(o.size()), lse(rows.size()), lse_bound(lse.size());
  const auto start = std::chrono::steady_clock::now();
  compute_reference(problem, inputs, rows, {.bounds = bounds}, [&](size_t i, const RowAnswer& answer) {
    const int64_t index = index_of(rows[i], problem);
    std::ranges::copy(answer.o, &o[index * problem.hdv]);
    std::ranges::copy(answer.o_bound, &o_bound[index * problem.hdv]);
    lse[index] = answer.lse;
    lse_bound[index] = answer.lse_bound;
  });
  fmt::print("{}\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  const auto entry = [&](const char* name, const std::vector<double>& values) {
    return TensorToWrite{name,
                         "F64",
                         {problem.batch, problem.sq, problem.heads, std::ssize(values) / std::ssize(rows)},
                         std::as_bytes(std::span(values))};
  };
  write_safetensors(words.at(1),
                    {entry("o", o), entry("o_bound", o_bound), entry("lse", lse), entry("lse_bound", lse_bound)});
}
