#pragma once

#include <list>
#include <vector>

#include "check/attention_file.hpp"
#include "problem/problem.hpp"

// A tensor file's `mask`, and the integer tensors that expressions look into.

namespace fmha {

/// Throws InputError.
Tables read_tables(const AttentionFile& file);

/// Whether the problem reads the file's tensor of this name as one of those.
bool reads_table(const Problem& problem, const std::string& name);

/// Those that the problem reads. `storage` keeps their bytes.
std::vector<TensorToWrite> tables_to_write(const Problem& problem, std::list<std::vector<std::byte>>& storage);

}  // namespace fmha
