#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "candidates/library/include/fmha_bench.h"
#include "candidates/plugin/traits.hpp"
#include "device/binding.hpp"

namespace fmha {

/// A library, prepared for one problem. Its functions' results and exceptions become Refusal and Error.
class PreparedLibrary {
 public:
  PreparedLibrary(const FmhaPlugin& library, const Problem& problem, const Fit& fit, Device& device);
  PreparedLibrary(const PreparedLibrary&) = delete;
  PreparedLibrary& operator=(const PreparedLibrary&) = delete;
  ~PreparedLibrary();

  std::vector<Workspace> workspaces() const;
  FmhaBuffers describe(const Bindings& buffers) const;
  void run(const FmhaBuffers& buffers);

 private:
  void call(std::string_view function, const std::function<int32_t()>& body);

  const FmhaPlugin& library_;
  Device& device_;
  std::vector<TensorSpec> tensors_;
  // `problem_` points into these.
  Tuning tuning_;
  std::vector<FmhaTuning> axes_;
  std::vector<int32_t> q_lens_;
  std::vector<int32_t> kv_lens_;
  std::string mask_expr_;
  std::string score_expr_;
  FmhaProblem problem_;
  FmhaState state_{};
};

}  // namespace fmha
