#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "abi/attention.hpp"
#include "abi/operands.hpp"
#include "device/plan.hpp"
#include "problem/layout.hpp"

// What the planners of all families share.

namespace fmha {

/// The requested value of an axis, or else `automatic`.
int tuned(const Tuning& requested, const std::string& axis, int64_t automatic);

abi::Operands operands_of(const Problem& problem);
/// Where the keys that a kernel may read end. A top-k index can name any of a sequence's keys.
int64_t readable_keys(const Problem& problem, const Sequence& sequence);
/// The lengths are those of the longest sequence. Keys are counted from `first_key`.
abi::AttentionShape shape_of(const Problem& problem, int64_t first_key = 0);

/// A row is a token's columns; in transposed V, a column's tokens.
abi::GlobalTensor global_tensor(const TensorLayout& layout);
abi::AttentionOutputs outputs_of(const DeviceLayout& layout);

abi::Pages pages_of(const Problem& problem);
abi::TopkIndices topk_of(const Problem& problem);
abi::PackedCaches packed_caches_of(const Problem& problem);

/// Has the address at `offset_bytes` of an argument point at a buffer.
Argument::Patch address_patch(size_t offset_bytes, std::string buffer);
/// The same, for the addresses in the `outputs` and the `shape` of a kernel's parameters.
template <class Params>
void patch_attention(Argument& argument, const Problem& problem) {
  argument.patches.push_back(address_patch(offsetof(Params, outputs.o.address), "o"));
  argument.patches.push_back(address_patch(offsetof(Params, outputs.lse.address), "lse"));
  if (problem.sinks) argument.patches.push_back(address_patch(offsetof(Params, shape.sinks), "sinks"));
  if (problem.has_scales()) argument.patches.push_back(address_patch(offsetof(Params, shape.scales), "scales"));
}

/// And for its `pages`, and its `topk`, `packed` and `sequences` if it has those. The plan of a ragged batch must then
/// hold the `sequence_table`.
template <class Params>
void patch_tables(Argument& argument, const Problem& problem, const char* indices = "indices") {
  const auto patch = [&](bool wanted, size_t offset_bytes, const char* buffer) {
    if (wanted) argument.patches.push_back(address_patch(offset_bytes, buffer));
  };
  patch(problem.is_paged(), offsetof(Params, pages.table), "page_table");
  if constexpr (requires { &Params::topk; }) patch(problem.has_topk(), offsetof(Params, topk.indices.address), indices);
  if constexpr (requires { &Params::packed; }) {
    patch(problem.has_block_scales(), offsetof(Params, packed.first.address), "k");
    patch(problem.nvfp4_cache, offsetof(Params, packed.first.scales), "k_block_scale");
    patch(problem.nvfp4_cache, offsetof(Params, packed.values.address), "v");
    patch(problem.nvfp4_cache, offsetof(Params, packed.values.scales), "v_block_scale");
    patch(problem.has_extra_cache(), offsetof(Params, packed.extra.address), "extra_k");
    patch(problem.has_extra_cache(), offsetof(Params, packed.extra_topk.indices.address), "extra_indices_in_kvcache");
  }
  if constexpr (requires { &Params::sequences; }) patch(problem.is_ragged(), offsetof(Params, sequences), "sequences");
}

/// Adds a workspace to a plan, and has the address at `offset_bytes` of an argument point at it.
void add_workspace(Plan& plan, Argument& argument, size_t offset_bytes, Workspace workspace);
/// The abi::Sequence of each entry of a ragged batch.
Workspace sequence_table(const Problem& problem);
constexpr int64_t kCounterBytes = sizeof(abi::u32);

/// The defines that every kernel's config reads from the problem, and FMHA_TILE_N and the like for `numbers`.
std::map<std::string, std::string> kernel_defines(const Problem& problem, const Tuning& numbers);

/// A launch whose grid, CTAs and clusters all lie along x.
LaunchShape line_shape(int64_t ctas, int threads, int cluster, int shared_bytes);

}  // namespace fmha
