#include "candidates/cudnn/cudnn.hpp"

namespace fmha {

OrUnsupported<std::string> cudnn_version() {
  return unsupported(
      "this build has no cuDNN peer: install cuDNN 9, then run scripts/run.sh to build again; "
      "with pip, set FMHA_WITH_CUDNN=1 and install again");
}

OrUnsupported<std::unique_ptr<CudnnAttention>> make_cudnn_attention(const Problem& /*problem*/, Gpu& /*gpu*/) {
  return cudnn_version().why();
}

}  // namespace fmha
