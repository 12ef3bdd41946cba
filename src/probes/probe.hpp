#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "abi/probe.hpp"
#include "device/plan.hpp"
#include "probes/values.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// One kernel of a probe: bf16, 128 queries, and `kv_tiles` KV tiles of 128 keys.
struct ProbeKernel {
  abi::Stage stage;
  int hd;
  int kv_tiles = 1;
};

/// The data that a kernel runs on. All but `kGauss` must give the exact answer.
enum class ProbeData : uint8_t {
  kIntegers,
  kGauss,
  kRowCodes,  ///< P holds its row numbers, and V is the identity; bf16 is exact only to 256, so columns come apart
  kColumnCodes,
  kScoreCodes,  ///< S holds 128 times its row plus its column
};

struct Probe {
  std::string_view name;
  std::string_view summary;
  std::vector<ProbeKernel> kernels;  ///< none for a probe that runs a whole built-in kernel
  std::vector<ProbeData> data{ProbeData::kIntegers, ProbeData::kGauss};
  std::string_view whole_kernel;
  Problem problem;  ///< of the whole kernel
};

/// In the order of the pipeline: each relies on what those before it show.
std::span<const Probe> probes();

struct ProbeInputs {
  Values q;
  Values k;
  Values v;
  Values probs;
};

ProbeInputs make_inputs(const ProbeKernel& kernel, ProbeData data);

/// Its buffers are "q", "k" and "v" in bf16, and "probs", "scores" and "output" in fp32.
Plan plan_probe(const ProbeKernel& kernel);

/// "hd 128, sk 384, integers"
std::string describe(const ProbeKernel& kernel, ProbeData data);

}  // namespace fmha
