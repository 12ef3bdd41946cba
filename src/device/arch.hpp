#pragma once

namespace fmha {

/// A compute capability times ten, as in DeviceSpec.
constexpr int kFirstArchWithClusters = 90;

}  // namespace fmha
