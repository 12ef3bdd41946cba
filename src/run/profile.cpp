#include "run/profile.hpp"

#include <nvtx3/nvToolsExt.h>

#include <utility>

namespace fmha {
namespace {

class Range {
 public:
  explicit Range(const std::string& name) { nvtxRangePushA(name.c_str()); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { nvtxRangePop(); }
};

}  // namespace

void mark_for_profiler(Candidate& candidate, const std::string& label) {
  candidate.bind = [bind = std::move(candidate.bind), label](const Bindings& buffers) -> Call {
    Call call = bind(buffers);
    call.enqueue = [enqueue = std::move(call.enqueue), label] {
      const Range tool("fmha-bench");
      const Range result(label);
      enqueue();
    };
    return call;
  };
}

}  // namespace fmha
