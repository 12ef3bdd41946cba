#pragma once

#include "abi/attention.hpp"
#include "attention/operands.cuh"
#include "ptx/memory.cuh"

namespace fmha {

struct KeyPlace {
  int page;
  int row;
};

FMHA_DEVICE KeyPlace place_of(const Pages& pages, int batch, int key) {
  if constexpr (!kOperands.paged) return {batch, key};
  const u64 table = pages.table + i64{batch} * pages.per_sequence * sizeof(i32);
  return {i32(load_constant_word(table + u32(pages.size.quotient(key)) * sizeof(i32))), pages.size.remainder(key)};
}

/// A key's index among the rows of all pages.
FMHA_DEVICE int index_in_cache(const Pages& pages, const KeyPlace& place) {
  return place.page * pages.size.value + place.row;
}

}  // namespace fmha
