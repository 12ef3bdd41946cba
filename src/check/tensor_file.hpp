#pragma once

#include <string>

#include "check/attention_file.hpp"
#include "check/tensors.hpp"
#include "core/safetensors.hpp"

namespace fmha {

// Attention's tensors in a safetensors file. Each reader throws InputError, with the cause and the fix.

/// `problem`, with the sizes and the dtype of the file's q, k and v, and sinks and lists if it has them. It reads only
/// the header.
Problem problem_in(const AttentionFile& file, Problem problem = {});

/// A sentence for the user if the file may well have its heads before its tokens, and else "".
std::string layout_doubt(const AttentionFile& file, const Problem& problem);

/// A sentence that names the tensors which nothing reads, or "".
std::string note_on_ignored(const AttentionFile& file, std::span<const Problem> problems);

/// Refuses NaN and infinity, except in keys that no query sees: they would leave nothing to compare.
void read_inputs(const AttentionFile& file, const Problem& problem, Inputs& inputs);

/// `o`, and `lse` if the file has it.
Outputs read_outputs(const AttentionFile& file, const Problem& problem);

/// `do`, which must be finite too.
void read_output_gradient(const AttentionFile& file, const Problem& problem, Tensor& d_o);
/// A gradient, in the problem's type or in fp32, if the file has it.
std::optional<Tensor> read_output(const AttentionFile& file, std::string_view name, const Problem& problem);

/// The metadata gains what the shapes do not tell, under the names of the flags: "mask", "window", ...
void write_tensors(const std::string& path, const Problem& problem, const Inputs& inputs, const Outputs& outputs,
                   TensorMetadata metadata, const std::map<std::string, const Tensor*>& more = {});

}  // namespace fmha
