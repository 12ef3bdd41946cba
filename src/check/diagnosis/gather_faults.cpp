#include "check/diagnosis/gather_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

namespace fmha::faults {
namespace {

using Keys = std::vector<int64_t>;

std::span<const int32_t> own_indices(const RowModel& row) { return row.inputs().indices_of(row.row()); }
KeyRange own_range(const RowModel& row) { return keys_of(row.row(), row.whole_problem()); }

}  // namespace

void wrong_page(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const int64_t size = row.problem().page_size;
  if (size == 0) return;
  const auto misread = [&](const std::string& words, const auto& source) {
    Keys keys = keys_in(own_indices(row), own_range(row));
    std::ranges::transform(keys, keys.begin(),
                           [&](int64_t key) { return key < row.whole_problem().sk ? source(key) : key; });
    sink(words, row.attend_stored(keys));
  };
  if (row.whole_sequence().sk > size) {
    misread("the wrong page: every key is read from its sequence's first", [&](int64_t key) { return key % size; });
    misread("the wrong page: each is read from the table's entry before its own",
            [&](int64_t key) { return key < size ? key : key - size; });
  }
  if (size > 1)
    misread("the wrong slot: every key is read from the first of its page",
            [&](int64_t key) { return key / size * size; });
}

void gap_as_key(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  if (!row.problem().has_topk()) return;
  const auto read_as = [&](std::string_view words, int64_t key) {
    Keys keys = keys_in(own_indices(row), own_range(row));
    keys.insert(keys.end(), std::ranges::count(own_indices(row), kNoKey), key);
    sink(fmt::format("each -1 of the indices counting as {}", words), row.attend_stored(keys));
  };
  read_as("a key of zeros: it is not loaded, and not masked either", kNoKey);
  read_as("key 0", 0);
  read_as("the last key", row.whole_sequence().sk - 1);
}

void wrong_indices(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.whole_problem();
  if (!problem.has_topk()) return;
  const auto use_indices_of = [&](std::string_view words, const RowId& other) {
    sink(fmt::format("the wrong indices: those of {}", words),
         row.attend_stored(keys_in(row.inputs().indices_of(other), own_range(row))));
  };
  const RowId& own = row.row();
  if (problem.batch > 1) use_indices_of("the same query of batch entry 0", {0, own.token});
  if (problem.batch > 1 && problem.sq > 1) use_indices_of("the first query of batch entry 0", {0, 0});
  if (problem.sq == 1) return;
  use_indices_of("the sequence's first query", {own.batch, 0});
  use_indices_of("the query before", {own.batch, std::max<int64_t>(own.token - 1, 0)});
  use_indices_of("the next query", {own.batch, std::min(own.token + 1, problem.sq - 1)});
}

void indices_misapplied(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.whole_problem();
  if (!problem.has_topk()) return;
  const std::span<const int32_t> list = own_indices(row);
  const Sequence sequence = row.whole_sequence();
  sink("no indices: each row sees all that its mask allows",
       row.attend_stored(keys_in({}, {0, sequence.visible_keys(row.row().token)})));
  sink("indices that end at their first -1",
       row.attend_stored(keys_in({list.begin(), std::ranges::find(list, kNoKey)}, own_range(row))));
  if (!problem.window) return;
  sink("the window alone, without the indices", row.attend_stored(keys_in({}, own_range(row))));
  sink("the indices alone, without the window", row.attend_stored(keys_in(list, {})));
}

}  // namespace fmha::faults
